//! Writes Tenbri streams from its specification, including ones that Tenbri would never write.

use std::fs;

use base64_simd::STANDARD;
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// Keys are named by the byte of their seed.
pub const ROOT: u8 = 1;
pub const SESSION: u8 = 2;

#[derive(Clone)]
pub struct Stream {
    pub lines: Vec<String>,
}

impl Stream {
    /// Two key entries, then an intent and its outcome.
    pub fn new() -> Self {
        let genesis = json!({"op": "certify", "id": "k1", "pub": public(ROOT), "role": "stream"});
        let stream = Self { lines: Vec::new() }.key(ROOT, genesis).key(ROOT, certify(SESSION));
        stream.with(SESSION, intent()).with(SESSION, outcome_of(3))
    }

    pub fn key(self, signer: u8, event: Value) -> Self {
        self.with(signer, json!({"kind": "key", "key": event}))
    }

    pub fn note(self, signer: u8) -> Self {
        self.with(signer, json!({"kind": "note"}))
    }

    /// Appends an entry whose `members` override the usual ones.
    pub fn with(mut self, signer: u8, members: Value) -> Self {
        let seq = self.lines.len() + 1;
        let mut entry = self.draft(members);
        entry.as_object_mut().unwrap().entry("seq").or_insert(json!(seq));
        if seq > 1 {
            entry.as_object_mut().unwrap().entry("prev").or_insert(json!(self.hash(seq - 1)));
        }
        self.lines.push(sealed("entry", signer, entry));
        self
    }

    /// The next entry as an attester sees it.
    pub fn draft(&self, members: Value) -> Value {
        let id = id(self.lines.len() + 1);
        merged(
            json!({"v": 1, "id": id, "stream": origin(), "ts": "2026-06-01T12:00:00.000Z"}),
            members,
        )
    }

    pub fn hash(&self, seq: usize) -> String {
        format!("sha256:{}", hex::encode(tree(&self.lines[seq - 1..seq])))
    }

    pub fn head(&self, signer: u8, seq: usize) -> String {
        let (hash, batch) = (self.hash(seq), (seq - 1) / 2 * 2 + 1);
        let head = json!({"v": 1, "stream": origin(), "seq": seq, "hash": hash, "counter": 1, "batch": batch});
        sealed("head", signer, head)
    }

    pub fn checkpoint(&self, signer: u8, size: usize) -> String {
        let root = STANDARD.encode_to_string(tree(&self.lines[..size]));
        let (origin, key) = (origin(), secret(signer));
        let text = format!("{origin}\n{size}\n{root}\n");
        let id =
            Sha256::digest([origin.as_bytes(), b"\n\x01", key.verifying_key().as_bytes()].concat());
        let signature = [&id[..4], &key.sign(text.as_bytes()).to_bytes()].concat();
        format!("{text}\n— {origin} {}\n", STANDARD.encode_to_string(signature))
    }

    /// Stores it in batches of two, with HEAD signed by `signer`.
    pub fn store(&self, signer: u8) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (index, batch) in self.lines.chunks(2).enumerate() {
            put(&folder, &batch_name(2 * index + 1), batch.join("\n") + "\n");
        }
        put(&folder, "HEAD", self.head(signer, self.lines.len()));
        folder
    }
}

pub fn put(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn batch_name(first: usize) -> String {
    format!("batches/{first:012}.jsonl")
}

pub fn fingerprint() -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(secret(ROOT).verifying_key().as_bytes())))
}

pub fn id(seq: usize) -> String {
    format!("{seq:026}")
}

pub fn public(key: u8) -> String {
    format!("ed25519:{}", hex::encode(secret(key).verifying_key().as_bytes()))
}

pub fn certify(key: u8) -> Value {
    let (id, until) = (format!("k{key}"), "2026-06-02T12:00:00.000Z");
    json!({"op": "certify", "id": id, "pub": public(key), "role": "session", "not_after": until})
}

pub fn intent() -> Value {
    json!({
        "kind": "decision", "phase": "intent", "source": "sdk",
        "principal": {"kind": "agent", "id": "bot"},
        "action": {"type": "refund", "target": "stripe:1"},
        "rule": {"ref": "refund", "version": "14", "result": "allow"},
    })
}

pub fn outcome_of(seq: usize) -> Value {
    merged(intent(), json!({"phase": "outcome", "intent": id(seq), "status": "error"}))
}

pub fn merged(mut base: Value, members: Value) -> Value {
    base.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    base
}

/// `serde_json` sorts members, which is canonical for ASCII names.
pub fn signature(domain: &str, signer: u8, value: &Value) -> String {
    let signature = secret(signer).sign(format!("tenbri/{domain}/v1\0{value}").as_bytes());
    format!("ed25519:{}", hex::encode(signature.to_bytes()))
}

fn sealed(domain: &str, signer: u8, mut value: Value) -> String {
    value.as_object_mut().unwrap().entry("signer").or_insert(json!(format!("k{signer}")));
    value["sig"] = signature(domain, signer, &value).into();
    value.to_string()
}

fn origin() -> String {
    format!("tnb1:{}", &fingerprint()[7..39])
}

fn secret(key: u8) -> SigningKey {
    SigningKey::from_bytes(&[key; 32])
}

fn tree(lines: &[String]) -> [u8; 32] {
    if let [line] = lines {
        return Sha256::digest(format!("\0{line}")).into();
    }
    let (left, right) = lines.split_at(lines.len().next_power_of_two() / 2);
    Sha256::digest([&[1][..], &tree(left), &tree(right)].concat()).into()
}
