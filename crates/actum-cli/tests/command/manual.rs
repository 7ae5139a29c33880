//! The manual's examples run as they are written.

use crate::common::Machine;

#[test]
fn commands() {
    Machine::new().run_page("docs/commands.md").ok().says("Verified").says("amount = 42");
}

#[test]
fn rules() {
    Machine::new().run_page("docs/rules.md").ok().says("refused by").says("0 of 2 decisions broke");
}

#[test]
fn keys() {
    Machine::new().run_page("docs/keys.md").ok().says("Erased").says("In doubt");
}
