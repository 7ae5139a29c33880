//! OCC (occ-anthropic 0.2.0): one chain of signed proofs, each holding the hashes of a tool call.

mod convert;

use std::path::Path;

use base64_simd::URL_SAFE_NO_PAD;

pub use convert::OccWriter;
pub(crate) use convert::record;

use crate::findings::{Fault, Findings};
use crate::input::{Lines, inspect_all, read_whole};
use crate::json::{self, Style, Value, with_recovered_key_order};
use crate::keys::{Digest, Verifier, base64url, prefixed_hex, sha256};
use crate::links::Breaks;
use crate::{Error, Format, Options, Report, Trust, Verdict};

const VERSION: &str = "occ/proof/1";

const CANNOT_PROVE: &[&str] = &[
    "that it is complete: its last proofs can be removed unseen, unless a later signer-state.json is \
     given as a checkpoint",
    "that the key's holder did not rewrite it",
    "what the values were: only their hashes are kept, and a call that raised leaves no proof",
    "that a call was recorded before it ran, or at the time it claims",
];

pub(crate) fn verify(path: &Path, trust: &Trust, options: &Options) -> Result<Report, Error> {
    let earlier = options.continues.as_deref().map(last_proof).transpose()?;
    let mut chain = Chain {
        trust,
        signer: earlier.as_ref().map(|proof| proof.signer),
        head: earlier.map(|proof| proof.hash),
        awaited: options
            .checkpoints
            .iter()
            .map(|path| State::read(path))
            .collect::<Result<_, _>>()?,
        recovered: 0,
        breaks: Breaks::default(),
        findings: Findings::default(),
    };
    chain.awaited.retain(|state| state.head.is_none() || state.head != chain.head);
    let entries = inspect_all(Lines::open(path)?, Proof::inspect, |position, proof| match proof {
        Ok(proof) => chain.extend(position, proof),
        Err(fault) => chain.findings.add(position, fault),
    })?;

    let Chain { signer, head, awaited, recovered, breaks, mut findings, .. } = chain;
    let identify = |verifier: &mut _, line: &[u8]| Some(Proof::inspect(verifier, line).ok()?.hash);
    breaks.explain("link", || Lines::open(path), identify, &mut findings)?;
    for state in awaited {
        if signer.is_some_and(|signer| signer != state.signer) {
            let fault = Fault::new("untrusted_key", "it is not signed by the signer state's key");
            findings.add(0, fault.meaning(Verdict::WrongKey))?;
        } else if state.head.is_some() {
            let message = "the proof that the signer state names as its last is not in the file";
            findings.add(entries, Fault::new("truncated", message).meaning(Verdict::Truncated))?;
        }
    }
    findings.note_recovered_keys(recovered);
    Ok(Report {
        signers: signer.iter().map(|key| URL_SAFE_NO_PAD.encode_to_string(key)).collect(),
        head: head.filter(|_| findings.is_clean()).map(hex::encode),
        ..findings.conclude(
            Format::Occ,
            entries,
            signer.is_some() && !trust.is_empty(),
            CANNOT_PROVE,
        )
    })
}

struct Chain<'a> {
    trust: &'a Trust,
    signer: Option<[u8; 32]>,
    head: Option<Digest>,
    /// The states whose last proof has not been met.
    awaited: Vec<State>,
    recovered: u64,
    breaks: Breaks,
    findings: Findings,
}

impl Chain<'_> {
    fn extend(&mut self, position: u64, proof: Proof) -> Result<(), Error> {
        let expected = self.head.replace(proof.hash);
        self.recovered += u64::from(proof.recovered);
        self.awaited.retain(|state| state.head != Some(proof.hash));
        let fault = if *self.signer.get_or_insert(proof.signer) != proof.signer {
            Fault::new(
                "signer_changed",
                "it is signed by a different key from the proofs before it",
            )
            .meaning(Verdict::WrongKey)
        } else if !self.trust.is_empty() && !self.trust.includes(&proof.signer) {
            Fault::new("untrusted_key", "its signer is not a trusted key")
                .meaning(Verdict::WrongKey)
        } else if proof.previous == expected {
            return Ok(());
        } else if position == 0 {
            let message = match expected {
                Some(_) => "it does not follow the last proof of the file it is said to continue",
                None => {
                    "it follows a proof that is not here: the start was removed, or this file \
                     continues another, which can be named to check the link"
                }
            };
            Fault::new("link", message)
        } else {
            self.breaks.add(position, proof.hash, proof.previous);
            return Ok(());
        };
        self.findings.add(position, fault)
    }
}

/// A proof whose signature holds under the key it names.
struct Proof {
    signer: [u8; 32],
    previous: Option<Digest>,
    hash: Digest,
    recovered: bool,
}

impl Proof {
    fn inspect(verifier: &mut Verifier, line: &[u8]) -> Result<Self, Fault> {
        let mut proof = json::parse(line)?;
        let signer = proof.str("signer").and_then(base64url);
        let (Some(signer), Some(stored)) = (signer, proof.remove("signature")) else {
            return Err(Fault::malformed("it has no signature, or no Ed25519 key as its signer"));
        };
        let forged = || Fault::new("signature", "its signature does not match its content");
        let signature: [u8; 64] = stored.as_str().and_then(base64url).ok_or_else(forged)?;
        let signed =
            |bytes: &[u8], order| verifier.holds(&signer, bytes, &signature).then_some(order);
        let (order, recovered) =
            with_recovered_key_order(&proof, Style::PythonUtf8, signed).ok_or_else(forged)?;
        if proof.str("version") != Some(VERSION) {
            return Err(Fault::unsupported(format!("its version is not {VERSION}")));
        }
        let previous = match proof.get("prev") {
            Some(Value::Null) => None,
            other => Some(
                other
                    .and_then(|hash| prefixed_hex("", hash.as_str()?))
                    .ok_or_else(|| Fault::malformed("its prev is neither null nor a hash"))?,
            ),
        };
        proof.push("signature", stored);
        let whole = order.write(&proof, Style::PythonUtf8).map_err(|_| forged())?;
        Ok(Self { signer, previous, hash: sha256(&[&whole]), recovered })
    }
}

fn last_proof(path: &Path) -> Result<Proof, Error> {
    let last = Lines::open(path)?.try_fold(Vec::new(), |_, line| line)?;
    Proof::inspect(&mut Verifier::default(), &last).map_err(|fault| {
        Error::Usage(format!(
            "{} does not end in a sound OCC proof ({}); verify that file first",
            path.display(),
            fault.message
        ))
    })
}

/// The public half of a `signer-state.json`.
struct State {
    signer: [u8; 32],
    head: Option<Digest>,
}

impl State {
    fn read(path: &Path) -> Result<Self, Error> {
        // The file also holds the private key.
        let bytes = zeroize::Zeroizing::new(read_whole(path)?);
        let state = json::parse(&bytes).ok().and_then(|state| {
            let head = match state.get("prevHash")? {
                Value::Null => None,
                hash => Some(prefixed_hex("", hash.as_str()?)?),
            };
            Some(Self { signer: base64url(state.str("publicKey")?)?, head })
        });
        state.ok_or_else(|| {
            Error::Usage(format!(
                "{} has no publicKey and prevHash; for an OCC file, the checkpoint is a copy of \
                 signer-state.json",
                path.display()
            ))
        })
    }
}
