//! Which witnesses a verifier requires (`c2sp.org/tlog-policy`).

use std::str::FromStr;

use super::{Scheme, Vkey};
use crate::checkpoint::SignedCheckpoint;
use crate::{Fingerprint, Malformed, Time};

/// The most witnesses that a policy may list. It may have as many logs, and as many groups.
pub const MAX_WITNESSES: usize = 64;

/// A policy file, parsed.
#[derive(Debug, Clone)]
pub struct Policy {
    logs: Vec<Vkey>,
    witnesses: Vec<Listed>,
    /// Each refers only to earlier ones.
    nodes: Vec<(String, Node)>,
    /// One of `nodes`, or nothing for `quorum none`.
    quorum: Option<usize>,
}

/// A witness in a policy.
#[derive(Debug, Clone)]
pub struct Listed {
    /// Its name in the policy.
    pub name: String,
    /// Its key.
    pub key: Vkey,
    /// Where it takes checkpoints.
    pub url: Option<String>,
}

#[derive(Debug, Clone)]
enum Node {
    Witness(usize),
    Group { needs: usize, members: Vec<usize> },
}

/// A good cosignature by one of a policy's witnesses.
#[derive(Debug, Clone, Copy)]
pub struct Vouch {
    witness: usize,
    /// The size of the checkpoint.
    pub size: u64,
    /// The witness's clock.
    pub time: Time,
}

impl FromStr for Policy {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut policy = Self { logs: vec![], witnesses: vec![], nodes: vec![], quorum: None };
        let mut quorums = 0;
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let words: Vec<&str> = line.split([' ', '\t']).filter(|it| !it.is_empty()).collect();
            quorums += usize::from(words.first() == Some(&"quorum"));
            let added = match line.contains(|it: char| it.is_ascii_control() && it != '\t') {
                true => Err("it has a control character; save the file as plain UTF-8".into()),
                false => policy.add(&words),
            };
            added.map_err(|cause| Malformed(format!("line {number}: {cause}")))?;
        }
        if quorums == 1 { Ok(policy) } else { Err("a policy has exactly one `quorum` line".into()) }
    }
}

impl Policy {
    fn add(&mut self, words: &[&str]) -> Result<(), Malformed> {
        match *words {
            [] => {}
            [first, ..] if first.starts_with('#') => {}
            ["log", key] | ["log", key, _] => {
                let key: Vkey = key.parse()?;
                if self.logs.iter().any(|it| it.key() == key.key()) {
                    return Err("that log's key is listed twice".into());
                }
                self.logs.push(key);
            }
            ["witness", name, key] | ["witness", name, key, _] => {
                let key: Vkey = key.parse()?;
                if key.scheme() == Scheme::Log {
                    return Err("that is a log's key; ask the witness for its cosigning key".into());
                } else if self.witnesses.iter().any(|it| it.key.key() == key.key()) {
                    return Err("that witness's key is listed twice".into());
                }
                self.define(name, Node::Witness(self.witnesses.len()))?;
                let url = words.get(3).map(|url| url.to_string());
                self.witnesses.push(Listed { name: name.into(), key, url });
            }
            ["group", name, needs, ref names @ ..] => {
                let mut members = Vec::new();
                for name in names {
                    let member = self.find(name)?;
                    let has = |(_, it): &(_, Node)| matches!(it, Node::Group { members, .. } if members.contains(&member));
                    if members.contains(&member) || self.nodes.iter().any(has) {
                        return Err(Malformed(format!(
                            "{name:.60?} is already a member of a group"
                        )));
                    }
                    members.push(member);
                }
                let needs = match needs {
                    "any" => Some(1),
                    "all" => Some(members.len()),
                    digits => digits.parse().ok().filter(|_| !digits.starts_with('+')),
                };
                let needs = needs.filter(|it| (1..=members.len()).contains(it));
                let needs =
                    needs.ok_or("a group needs `any`, `all` or from 1 to all of its members")?;
                self.define(name, Node::Group { needs, members })?;
            }
            ["quorum", "none"] => {}
            ["quorum", name] => self.quorum = Some(self.find(name)?),
            _ => {
                return Err(
                    "expected `log VKEY [URL]`, `witness NAME VKEY [URL]`, `group NAME COUNT \
                            MEMBER…` or `quorum NAME`, in lower case"
                        .into(),
                );
            }
        }
        let counts =
            [self.logs.len(), self.witnesses.len(), self.nodes.len() - self.witnesses.len()];
        match counts.iter().all(|count| *count <= MAX_WITNESSES) {
            true => Ok(()),
            false => Err("a policy has at most 64 logs, 64 witnesses and 64 groups".into()),
        }
    }

    fn find(&self, name: &str) -> Result<usize, Malformed> {
        let found = self.nodes.iter().position(|(known, _)| known == name);
        found.ok_or_else(|| Malformed(format!("no earlier line defines {name:.60?}")))
    }

    fn define(&mut self, name: &str, node: Node) -> Result<(), Malformed> {
        if name == "none" || self.find(name).is_ok() {
            return Err(Malformed(format!("the name {name:.60?} is taken")));
        }
        self.nodes.push((name.into(), node));
        Ok(())
    }

    /// Its witnesses.
    pub fn witnesses(&self) -> &[Listed] {
        &self.witnesses
    }

    /// Whether it requires any cosignature.
    pub fn has_quorum(&self) -> bool {
        self.quorum.is_some()
    }

    /// The stream that its `log` lines name, if they name just one.
    pub fn stream(&self) -> Option<Fingerprint> {
        let mut streams = self.logs.iter().filter_map(|log| Some(log.stream()?.0));
        streams.next().filter(|first| streams.all(|it| it == *first))
    }

    /// Whether it lists this stream, or leaves the choice of stream to the verifier.
    pub fn admits(&self, stream: &Fingerprint) -> bool {
        self.logs.is_empty() || self.logs.iter().any(|log| log.name() == stream.origin())
    }

    /// The cosignatures on `note` that count. Those of unknown witnesses are passed over.
    pub fn vouches(&self, note: &SignedCheckpoint) -> Result<Vec<Vouch>, Malformed> {
        let mut keys = self.logs.iter().filter_map(Vkey::stream);
        let listed = self.logs.is_empty()
            || keys.any(|(stream, key)| {
                stream == note.checkpoint.fingerprint && note.is_signed_by(&key)
            });
        let mut found = Vec::new();
        for (witness, Listed { key, .. }) in self.witnesses.iter().enumerate().filter(|_| listed) {
            let size = note.checkpoint.size;
            found.extend(key.cosigned(note)?.map(|time| Vouch { witness, size, time }));
        }
        Ok(found)
    }

    /// The most entries that a quorum vouches for, and the latest time as of which it does. The
    /// checkpoints must be of one history: then a cosignature on one covers every smaller one.
    pub fn reach(&self, vouches: &[Vouch]) -> Option<(u64, Time)> {
        let met = |size, time| {
            let enough = |it: &&Vouch| it.size >= size && it.time >= time;
            let present: Vec<usize> = vouches.iter().filter(enough).map(|it| it.witness).collect();
            self.quorum.is_some_and(|quorum| self.is_met(quorum, &present))
        };
        let size = vouches.iter().map(|it| it.size).filter(|it| met(*it, Time::default())).max()?;
        Some((size, vouches.iter().map(|it| it.time).filter(|it| met(size, *it)).max()?))
    }

    fn is_met(&self, node: usize, present: &[usize]) -> bool {
        match &self.nodes[node].1 {
            Node::Witness(witness) => present.contains(witness),
            Node::Group { needs, members } => {
                members.iter().filter(|it| self.is_met(**it, present)).count() >= *needs
            }
        }
    }
}
