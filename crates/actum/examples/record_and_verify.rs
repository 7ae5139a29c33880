//! With no arguments, records a refund in the default stream and prints its receipt. Given a
//! fingerprint, prints the verdict on that stream, and then on each receipt's file that follows.

use std::error::Error;

use actum::{Fingerprint, Intent, Options, Trust, receipt};

fn main() -> Result<(), Box<dyn Error>> {
    let log = Options::default().open()?;
    let mut args = std::env::args().skip(1);
    let Some(fingerprint) = args.next() else {
        let intent = log.append(Intent::new("refund").arg("amount", 42))?;
        log.append(actum::Outcome::new(intent.name(), actum::Status::Ok).result("refunded"))?;
        print!("{}", log.receipt(&intent.name(), &["args.amount"])?);
        return Ok(());
    };
    let fingerprint = Some(Fingerprint::from_typed(&fingerprint)?);
    let report = log.verify_with(Trust { fingerprint, checkpoints: Vec::new() }, |_, _| {})?;
    println!("{}", report.verdict.as_str());
    for file in args {
        println!("{}", receipt::verify(&std::fs::read(file)?, fingerprint).0.verdict.as_str());
    }
    Ok(())
}
