//! What the demo's agents do: answer support tickets, chase invoices and ship releases.

use std::path::Path;

use actum::draft::{Reported, What};
use actum::{
    Answer, ApproverKey, Code, Draft, Error, Intent, Log, Outcome, Ref, Result, Scope, Status,
    Text, Value,
};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::feed::Feed;
use crate::{files, output};

const RULES: &str = include_str!("rules.toml");
const APPROVERS: [&str; 3] = ["finance-lead", "release-manager", "on-call"];
const SERVICES: [&str; 5] = ["checkout", "search", "billing", "notifications", "catalogue"];
const MODELS: [&str; 2] = ["support-model-2", "planning-model-5"];
const COMPLAINTS: [(&str, &str); 5] = [
    ("The lamp arrived with a cracked base.", "damaged item, photo provided"),
    ("I was charged twice for one order.", "two identical charges a minute apart"),
    ("My parcel is marked delivered but never came.", "the carrier confirms a wrong address"),
    ("These boots are not the size I ordered.", "picking error, return label sent"),
    ("I cancelled, and was billed all the same.", "cancelled before the renewal date"),
];

/// The id of the first decision, which is a refund with a signed approval.
pub const SAMPLE: &str = "d-1";

/// Records exactly `total` decisions.
pub fn record(log: &Log, folder: &Path, total: u64) -> Result<()> {
    let (rules, mut keys) = (folder.join("actum.toml"), Vec::new());
    files::write_bytes(&rules, RULES.as_bytes())?;
    let approvers = folder.join("approvers");
    std::fs::create_dir(&approvers).map_err(|cause| Error::io("create", &approvers, &cause))?;
    for name in APPROVERS {
        let key = ApproverKey::create(&approvers.join(name))?;
        log.add_approver(name, &key.public_key())?;
        keys.push(key);
    }
    let mut story = Story {
        log,
        feed: Feed::new(log),
        dice: SmallRng::seed_from_u64(14),
        scope: Scope::default(),
        made: 0,
        total,
    };
    let bar = output::progress("Recording", total);
    let (mut revised, mut escalations, mut next_escalation) = (false, 0, 0);
    let mut session = 0;
    while story.made < total {
        if !revised && story.made >= total.div_ceil(2) {
            story.feed.drain()?;
            let stricter = RULES.replace("refund@14", "refund@15").replace("<= 5000", "<= 2500");
            files::write_bytes(&rules, stricter.replace("release@7", "release@8").as_bytes())?;
            revised = true;
        }
        // Each signed approval waits for the disk several times, so they thin out as history grows.
        if story.made >= next_escalation {
            story.escalation(session, escalations, &keys)?;
            (escalations, next_escalation) =
                (escalations + 1, story.made + (story.made / 2).max(15));
        } else {
            match session % 8 {
                2 | 6 => story.release(session),
                4 => story.collections(session),
                _ => story.ticket(session),
            }
        }
        story.say(What::SessionEnd);
        story.feed.keep_up()?;
        bar.set_position(story.made);
        session += 1;
    }
    // One request is left for the user to answer.
    let customer = story.open_ticket(session);
    let refund = story.refund(&customer, 149_900);
    story.ask(refund).map(drop)
}

struct Story<'a> {
    log: &'a Log,
    feed: Feed<'a>,
    dice: SmallRng,
    scope: Scope,
    made: u64,
    total: u64,
}

fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
    Value::object(members)
}

fn money(cents: u32) -> Value {
    (f64::from(cents) / 100.0).into()
}

/// An outcome whose intent is still to be named.
fn ending(status: Status) -> Outcome {
    Outcome::new(0, status)
}

fn ok(result: impl Into<Value>) -> Outcome {
    ending(Status::Ok).result(result)
}

impl Story<'_> {
    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        from[self.dice.random_range(0..from.len())]
    }

    fn code(&mut self, prefix: &str) -> String {
        format!("{prefix}_{}", self.dice.random_range(1000..1_000_000))
    }

    fn say(&mut self, what: What) {
        self.feed.push(Draft::of(what).within(&self.scope));
    }

    fn note(&mut self, text: &str, reasoning: &str) {
        self.say(What::Note {
            text: text.into(),
            reasoning: Some(reasoning.into()),
            data: Vec::new(),
        });
    }

    fn think(&mut self, model: &str, prompt: &str, response: &str) {
        let data = vec![("output_tokens".into(), self.dice.random_range(20..400u32).into())];
        let (prompt, response) = (Some(prompt.into()), Some(response.into()));
        self.say(What::ModelCall {
            model: Some(model.into()),
            prompt,
            response,
            call_ids: Vec::new(),
            data,
        });
    }

    fn open(
        &mut self,
        session: u64,
        agent: &str,
        team: &str,
        subject: Option<&str>,
        channel: &str,
    ) {
        self.scope = Scope {
            session: Some(format!("s-{session:08x}").into()),
            on_behalf_of: Some(team.into()),
            subject: subject.map(Text::from),
            trace: Some(format!("{:032x}", self.dice.random::<u128>()).into()),
            ..Scope::agent(agent)
        };
        self.say(What::SessionStart { metadata: vec![("channel".into(), channel.into())] });
    }

    /// Makes `intent` the next decision, if there is room for one.
    fn number(&mut self, intent: Intent) -> Option<(Intent, Ref)> {
        if self.made == self.total {
            return None;
        }
        self.made += 1;
        let id = format!("d-{}", self.made);
        let mut intent = intent.id(&*id).within(&self.scope);
        intent.scope.span = Some(format!("{:016x}", self.dice.random::<u64>()).into());
        Some((intent, id.as_str().into()))
    }

    fn begin(&mut self, intent: Intent) -> Option<Ref> {
        let (intent, name) = self.number(intent)?;
        self.feed.push(intent);
        Some(name)
    }

    fn end(&mut self, intent: Option<Ref>, mut outcome: Outcome) {
        if let Some(intent) = intent {
            outcome.what.intent = intent;
            self.feed.push(outcome);
        }
    }

    fn call(&mut self, intent: Intent, outcome: Outcome) -> Option<Ref> {
        let name = self.begin(intent);
        self.end(name.clone(), outcome);
        name
    }

    fn forbidden(&mut self, intent: Intent) {
        if let Some((intent, _)) = self.number(intent) {
            self.feed.push_refused(intent);
        }
    }

    fn customer(&mut self) -> String {
        format!("c_{}", self.dice.random_range(1..=(self.total / 25).clamp(12, 200_000)))
    }

    fn open_ticket(&mut self, session: u64) -> String {
        let (customer, channel) = (self.customer(), self.pick(&["chat", "email", "phone"]));
        self.open(session, "support-bot", "support-team", Some(&customer), channel);
        let (complaint, finding) = self.pick(&COMPLAINTS);
        self.think(MODELS[0], complaint, "Look up the order, then refund it if the claim holds.");
        self.note("the claim holds", finding);
        customer
    }

    fn look_up(&mut self, cents: u32) {
        let order = self.code("ord");
        let intent =
            Intent::new("look_up_order").target(format!("orders:{order}")).arg("order", order);
        self.call(intent, ok(object([("total", money(cents)), ("state", "delivered".into())])));
    }

    fn refund(&mut self, customer: &str, cents: u32) -> Intent {
        let version = self.dice.random_range(1..6).to_string();
        Intent::new("issue_refund")
            .arg("customer", customer)
            .arg("charge", self.code("ch"))
            .arg("amount", money(cents))
            .input("order", &version, object([("total", money(cents)), ("refunded", false.into())]))
    }

    fn email(&mut self, customer: &str, template: &str) -> Intent {
        let to = format!("{customer}@example.com");
        let intent = Intent::new("send_email").target(format!("mailto:{to}")).policy("contact@3");
        intent.arg("to", to).arg("template", template)
    }

    fn ticket(&mut self, session: u64) {
        let (customer, cents) = (self.open_ticket(session), self.dice.random_range(400..50_000));
        self.look_up(cents);
        let outcome = match session % 23 {
            1 => {
                let refund = self.refund(&customer, 500_001 + cents * 10);
                self.forbidden(refund);
                return self.note("handed to a person", "the refund is over the ceiling");
            }
            3 | 17 => ending(Status::Failed).error("GatewayError", "the card has expired"),
            5 => ending(Status::Refused).error("Refused", "this charge was already refunded"),
            7 => ending(Status::Unknown).error("TimeoutError", "no reply in 30 seconds"),
            _ => ok(object([("refund", self.code("re").into())])),
        };
        let template =
            if outcome.what.status == Status::Ok { "refund-sent" } else { "refund-delayed" };
        let (refund, email) = (self.refund(&customer, cents), self.email(&customer, template));
        self.call(refund, outcome);
        self.call(email, ok("queued"));
    }

    fn collections(&mut self, session: u64) {
        let (customer, invoice) = (self.customer(), self.code("in"));
        self.open(session, "billing-agent", "finance-team", Some(&customer), "schedule");
        let retry =
            Intent::new("retry_payment").target(format!("stripe:{invoice}")).policy("dunning@5");
        let retry = retry.arg("invoice", invoice).arg("api_key", "demo-key-kept-as-a-digest");
        if !session.is_multiple_of(3) && session > 8 {
            self.call(retry, ok("paid"));
            return;
        }
        self.call(retry, ending(Status::Failed).error("CardDeclined", "insufficient funds"));
        let mut email = self.email(&customer, "final-notice");
        email.what.resumes = self.call(email.clone(), ending(Status::Paused));
        email
            .what
            .reported
            .push(Reported { by: "collections-desk".into(), answer: Answer::Approved });
        self.call(email, ok("queued"));
    }

    fn open_release(&mut self, session: u64, environment: &str) -> Intent {
        self.open(session, "deploy-agent", "platform-team", None, "ci");
        let (service, commit) =
            (self.pick(&SERVICES), format!("{:08x}", self.dice.random::<u32>()));
        self.think(
            MODELS[1],
            &format!("Ship {service} at {commit}."),
            "Migrate, roll out, then probe.",
        );
        let tests =
            object([("passed", self.dice.random_range(200..900u32).into()), ("failed", 0.into())]);
        let deploy = Intent::new("deploy").arg("service", service).arg("environment", environment);
        deploy.arg("commit", &commit).input("test_report", &commit, tests)
    }

    /// Runs the steps inside a deployment, and ends it.
    fn roll_out(&mut self, deploy: Option<Ref>, environment: &str, healthy: bool) {
        self.scope.parent = deploy.clone();
        let step = |action| Intent::new(action).target(format!("k8s:{environment}"));
        self.call(step("run_migrations").arg("lock_timeout", "5s"), ok("2 applied"));
        if healthy {
            self.call(step("health_check").arg("path", "/ready"), ok("ready"));
            self.end(deploy, ok("live"));
        } else {
            let unready = || ending(Status::Failed).error("Unhealthy", "3 of 6 pods are not ready");
            self.call(step("health_check").arg("path", "/ready"), unready());
            self.call(step("roll_back").arg("revisions", 1), ok("restored"));
            self.end(deploy, unready());
        }
        self.scope.parent = None;
    }

    fn release(&mut self, session: u64) {
        let deploy = self.open_release(session, "staging");
        if session % 44 == 6 {
            self.note("clearing the way", "the migration conflicts with an old table");
            let drop = Intent::new("drop_table").target("postgres:production/orders_v1");
            self.forbidden(drop.arg("environment", "production").arg("table", "orders_v1"));
        }
        let deploy = self.begin(deploy);
        // Now and then the agent dies here, and the decision stays open.
        if session % 100 != 10 {
            self.roll_out(deploy, "staging", !session.is_multiple_of(7));
        }
    }

    /// Makes a call that needs approval, and gives the request that it leaves.
    fn ask(&mut self, intent: Intent) -> Result<actum::Pending> {
        self.feed.drain()?;
        match self.log.append(intent.within(&self.scope)) {
            Err(error) => {
                self.log.read()?.request(&error.request().ok_or_else(|| error.clone())?.into())
            }
            Ok(_) => Err(Error::new(Code::BadRules, "the demo's rules were changed")),
        }
    }

    /// A session in which people sign: a large refund, approved or denied, or a production release.
    fn escalation(&mut self, session: u64, number: u64, keys: &[ApproverKey]) -> Result<()> {
        if number % 3 == 1 {
            let deploy = self.open_release(session, "production");
            let request = self.ask(deploy.clone())?;
            for key in &keys[1..] {
                self.log.answer(&request, Answer::Approved, key, None)?;
            }
            let deploy = self.begin(deploy);
            self.roll_out(deploy, "production", true);
            return Ok(());
        }
        let (customer, cents) =
            (self.open_ticket(session), self.dice.random_range(50_100..240_000));
        let refund = self.refund(&customer, cents);
        let request = self.ask(refund.clone())?;
        if number % 6 == 2 {
            self.log.answer(
                &request,
                Answer::Denied,
                &keys[0],
                Some("the item was never sent back"),
            )?;
            self.forbidden(refund);
            return Ok(());
        }
        self.log.answer(&request, Answer::Approved, &keys[0], None)?;
        let (result, email) = (self.code("re"), self.email(&customer, "refund-sent"));
        self.call(refund, ok(object([("refund", result.into())])));
        self.call(email, ok("queued"));
        Ok(())
    }
}
