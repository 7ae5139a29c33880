//! What is particular to PostgreSQL, and the key store.

use actum::tokens::{Role, Terms, Token};
use actum::{Code, Options};
use serde_json::json;

use super::services::{PASSWORD, Postgres, USER, until};
use super::site::{Store, decisions, fails, intent, refund};
use crate::common::finish;

#[test]
fn a_reader_needs_only_select_and_errors_hold_no_credentials() {
    let store = Store::Database(Postgres::new());
    let (site, postgres) = (store.site("default"), store.postgres().unwrap());
    site.log("a").append(refund(1)).unwrap();
    postgres
        .sql("CREATE USER auditor PASSWORD 'other'; GRANT SELECT ON actum_commits TO auditor")
        .ok();
    let with = |from: &str, to: &str| {
        Options { location: site.location.replace(from, to).into(), ..site.options("a") }
            .open()
            .unwrap()
    };
    let reader = with(&format!("{USER}:{PASSWORD}"), "auditor:other");
    assert!(reader.verify().unwrap().is_verified());
    fails(reader.append(refund(2)), Code::Unavailable, "permission denied");
    fails(with("p@ss", "wrong").verify(), Code::Unavailable, "refused the user or password");
    fails(with("?stream", "?s3cr3t").verify(), Code::BadInput, "one of its settings");

    // A nested command has the whole URL, and nothing that is kept or printed does.
    site.actum("a", &format!("run --stream {} -- actum run -- true", site.location)).ok();
    site.actum("a", "init").ok().says("postgres://127.0.0.1").never_says("s3cr3t");
    site.home.sh("grep -r -e s3cr3t -e someone a").exits(1);
}

#[test]
fn tls_checks_the_certificate() {
    let postgres = Postgres::with(|postgres| {
        let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
            $new -subj /CN=ca -keyout ca.key -out ca.pem; $new -subj /CN=other -keyout other.key -out other.pem
            $new -subj /CN=db -CA ca.pem -CAkey ca.key -keyout data/server.key -out data/server.crt \
              -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
            echo 'ssl = on' >> data/postgresql.conf
            echo 'hostssl all all 127.0.0.1/32 scram-sha-256' > data/pg_hba.conf";
        finish(postgres.as_owner("bash").args(["-ec", script]), "").ok();
    });
    let home = &postgres.home;
    let init = |root| {
        home.actum(&format!(
            "init --stream {}?sslmode=verify-full&sslrootcert={root}",
            postgres.url()
        ))
    };
    init("other.pem").fails("unavailable", "certificate");
    init("ca.pem").ok();
}

#[test]
fn a_key_store_holds_nothing_in_the_clear_and_every_writer_must_use_it() {
    let store = Store::Database(Postgres::new());
    let (site, postgres) = (store.empty_site("keys"), store.postgres().unwrap());
    let alone = |machine| Options { key_store: None, ..site.options(machine) }.open().unwrap();
    alone("a").append(intent("early", "pat@example.com")).unwrap();
    alone("a").export_signing_key(&site.home.path("signing.key")).unwrap();
    for second in [alone("b"), site.log("b")] {
        fails(second.append(refund(1)), Code::NoKey, "value keys are on another machine");
    }

    // Naming a key store moves the keys into it.
    site.home.sh("grep -rq pat@example.com a").ok();
    let (a, b) = (site.log("a"), site.log("b"));
    a.init().unwrap();
    site.home.sh("grep -rq pat@example.com a").exits(1);
    b.append(intent("late", "pat@example.com")).unwrap();
    assert_eq!(serde_json::to_value(decisions(&b)).unwrap()[0]["args"], json!({"id": "early"}));
    assert_eq!(b.read().unwrap().handles("pat@example.com").unwrap().len(), 1);
    fails(alone("a").append(refund(1)), Code::NoKey, "are in a key store");
    fails(alone("b").append(refund(1)), Code::NoKey, "are in a key store");

    let rows = || postgres.sql("SET bytea_output = escape; SELECT * FROM actum_keys").ok();
    let before = rows().never_says("pat@").never_says("secret").out.lines().count();
    assert_eq!(b.export_keys(actum::KeySelection::Values, &site.home.path("values")), Ok(1));
    a.erase("pat@example.com").unwrap();
    assert_eq!(rows().out.lines().count(), before - 1);
    assert_eq!(b.import_keys(&site.home.path("values")).unwrap().1, 0);

    let (gate, token) = (b.gate().unwrap(), Token::random());
    assert_eq!(gate.check(&token.sha256()), Ok(None));
    let grant = a
        .add_token(&token, Terms { role: Role::Reader, agent: None, name: None, expires: None })
        .unwrap();
    assert_eq!(gate.check(&token.sha256()).unwrap().as_deref(), Some(&grant));
    a.revoke_token(&grant.id).unwrap();
    until("the revocation is seen", || gate.check(&token.sha256()).unwrap().is_none());
    assert_eq!(b.tokens(), Ok(Vec::new()));

    for (key, words) in [
        ("another key, of at least 32 characters", "does not open the keys"),
        ("short", "at least 32"),
    ] {
        site.home.write("wrapping.key", key);
        fails(site.log("c").append(refund(1)), Code::NoKey, words);
    }
}

#[test]
fn the_page_on_stores_runs() {
    let store = Store::bucket();
    let Store::Bucket(minio, postgres) = &store else { unreachable!() };
    let machine = crate::common::Machine::new();
    let settings = format!(
        "export AWS_ACCESS_KEY_ID={USER} AWS_SECRET_ACCESS_KEY={PASSWORD} AWS_ENDPOINT_URL=http://127.0.0.1:{} DATABASE_URL={}",
        minio.port,
        postgres.url()
    );
    let page = include_str!("../../../../../docs/stores.md");
    let blocks = page.split("\n```sh\n").skip(1).map(|it| it.split("```").next().unwrap());
    machine.sh(&format!("{settings}\n{}", blocks.collect::<String>())).ok().says("Copied");
}
