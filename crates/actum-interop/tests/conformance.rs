//! agent-toolprint's own vectors, which are kept outside this repository.

use std::fs;
use std::path::Path;

use actum_interop::toolprint::{self, Checks, Envelope, Hash, Receipt};
use serde_json::Value;

use crate::support::{json, key, say_skipped};

#[test]
fn toolprint_conformance_vectors() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/fixtures/toolprint/conformance");
    let Ok(clauses) = fs::read_dir(root) else {
        return say_skipped("toolprint's conformance vectors are not in ../shared");
    };
    let vectors = clauses.flat_map(|clause| fs::read_dir(clause.unwrap().path())).flatten();
    let vectors: Vec<_> =
        vectors.map(|file| json(&fs::read_to_string(file.unwrap().path()).unwrap())).collect();
    assert_eq!(vectors.len(), 15);
    for vector in vectors {
        let (name, input, expected) = (&vector["name"], &vector["input"], &vector["expected"]);
        let receipt = |member| Receipt::from_json(input[member].to_string()).unwrap();
        if vector["clause"] == "C4" {
            assert_eq!(
                toolprint::chain(&receipt("parent"), &receipt("child")),
                expected["chain_ok"],
                "{name}"
            );
            continue;
        }
        if let Some(hash) = expected.get("canonical_payload_sha256") {
            assert_eq!(
                Hash::of(&receipt("receipt").to_json()).unwrap().to_string(),
                *hash,
                "{name}"
            );
        }
        let (envelope, reason) = build(&vector, &receipt("receipt"));
        let result = toolprint::verify(&envelope, &Checks { window: None, ..Checks::default() });
        assert_eq!(result.is_ok(), expected["verify_ok"], "{name}");
        assert_eq!(result.err().map(|rejection| rejection.reason), reason, "{name}");
    }
}

/// The vector's envelope, and why it should be rejected.
fn build(vector: &Value, receipt: &Receipt) -> (Envelope, Option<&'static str>) {
    let input = &vector["input"];
    // The vector that drops the tool's signature gives no seed for it.
    let [agent, tool] =
        ["agent_sk_seed", "tool_sk_seed"].map(|seed| key(input[seed].as_u64().unwrap_or(0) as u8));
    let offered = toolprint::sign_agent(receipt, &agent).unwrap();
    let mut envelope = toolprint::countersign_tool(&offered, &tool).unwrap();
    let index = input["mutation"]["index"].as_u64().unwrap_or(0) as usize;
    // The first base64 character is the first byte's top six bits.
    let damage = |byte: &mut u8| *byte = *byte & 3 | if *byte < 4 { 4 } else { 0 };
    let reason = match input["mutation"]["target"].as_str() {
        None if vector["clause"] == "C1" => return (envelope, None),
        None => {
            envelope.signatures.remove(usize::from(input["role"] != "tool-only"));
            "signature_count"
        }
        Some("payload") => {
            damage(&mut envelope.payload[0]);
            "receipt_schema"
        }
        Some("signature") => {
            damage(&mut envelope.signatures[index].sig[0]);
            ["agent_signature", "tool_signature"][index]
        }
        Some("swap-sigs") => {
            envelope.signatures.reverse();
            "keyid"
        }
        Some("keyid-mismatch") => {
            envelope.signatures[index].keyid += "-other";
            "keyid"
        }
        Some("non-canonical-payload") => {
            let members = input["receipt"].as_object().unwrap().iter().rev();
            let members: Vec<_> =
                members.map(|(name, value)| format!("{name:?}:{value}")).collect();
            envelope.payload = format!("{{{}}}", members.join(",")).into_bytes();
            let message = envelope.signed_bytes();
            for (signature, key) in envelope.signatures.iter_mut().zip([agent, tool]) {
                let key = ed25519_dalek::SigningKey::from_bytes(key.expose_seed());
                signature.sig = ed25519_dalek::Signer::sign(&key, &message).to_bytes().into();
            }
            "not_canonical"
        }
        Some(other) => panic!("unknown mutation {other}"),
    };
    (envelope, Some(reason))
}
