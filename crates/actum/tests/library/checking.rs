//! Decisions that a writer with the signing key recorded in spite of its rules.

use std::fs;

use actum::Intent;
use actum::check::Breach;
use actum::core::entry::Kind;

use crate::common::Bench;
use crate::forging::Forger;

#[test]
fn a_writer_that_skips_its_rules_verifies_but_fails_the_check() {
    let bench = Bench::new();
    let rules = "[actions.pay]\napproval = {}\n[actions.drop]\nrequire = ['false']";
    fs::write(bench.path("actum.toml"), rules).unwrap();
    let honest = bench.append(Intent::new("look")).unwrap().seq;
    let Kind::Intent(intent) = bench.read().unwrap().record(honest).unwrap().entry.kind else {
        panic!("not an intent")
    };
    let (mut forger, named) = (Forger::new(&bench), intent.call.rules);
    for (action, rules) in [("pay", named), ("drop", named), ("pay", Some(0)), ("pay", None)] {
        let mut forged = intent.clone();
        (forged.call.action, forged.call.rules) = (action.into(), rules);
        forger.add(honest, Kind::Intent(forged));
    }
    fs::write(bench.segment(), forger.extended()).unwrap();
    assert!(bench.verify().unwrap().is_verified());

    let mut found = Vec::new();
    let tally = bench.read().unwrap().check(None, |it| found.push(it.breach)).unwrap();
    assert_eq!(found, [Breach::NoApproval, Breach::Refused, Breach::BadRules, Breach::NoRules]);
    assert_eq!((tally.decisions, tally.allowed), (5, 1));
}
