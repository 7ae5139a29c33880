//! Value keys in a key store.
//!
//! A new key takes the slot of its name or label, so machines that make one at once all end up with
//! the first. What is remembered needs no expiry: a writer cannot commit without having read every
//! erasure before it, and reading one starts this afresh.

use std::sync::{Arc, PoisonError, RwLock};

use actum_core::{Handle, Text};
use foldhash::{HashMap, HashSet};
use zeroize::Zeroizing;

use super::file::CACHED;
use super::{KeyStore, Label, Secret, ValueKey};
use crate::store::KeyRow;
use crate::{Code, Error, Result};

/// How many rows one statement handles.
const PAGE: usize = 2000;

pub struct SharedKeys {
    store: KeyStore,
    unwritten: Vec<ValueKey>,
    by_label: RwLock<HashMap<Label, Arc<[ValueKey]>>>,
    by_name: HashMap<Text, (Handle, Secret)>,
}

fn as_subject(key: ValueKey) -> Option<(Text, (Handle, Secret))> {
    let Label::Subject(handle) = key.label else { return None };
    Some((key.name?, (handle, key.secret)))
}

fn just_erased() -> Error {
    Error::new(Code::Unavailable, "a key was erased just as it was needed; try again")
}

impl SharedKeys {
    pub fn new(store: KeyStore) -> Self {
        Self {
            store,
            unwritten: Vec::new(),
            by_label: RwLock::default(),
            by_name: HashMap::default(),
        }
    }

    fn label_tag(&self, label: Label) -> Result<Vec<u8>> {
        self.store.tag("label", &serde_json::to_vec(&label).expect("a label is plain data"))
    }

    fn name_tag(&self, name: &str) -> Result<Vec<u8>> {
        self.store.tag("name", name.as_bytes())
    }

    fn open(&self, row: &KeyRow) -> Result<ValueKey> {
        serde_json::from_slice(&self.store.open(&row.slot, &row.sealed)?).map_err(|_| {
            Error::new(
                Code::NewerFormat,
                "the key store has a key of a later release; upgrade Actum",
            )
        })
    }

    fn find(&self, tags: &[Vec<u8>]) -> Result<Vec<ValueKey>> {
        self.store.rows()?.find(tags)?.iter().map(|row| self.open(row)).collect()
    }

    /// Stores `keys`. One that `is_new` gives way to any that another machine has just made.
    fn insert(&self, keys: &[ValueKey], is_new: bool) -> Result<()> {
        let row = |key: &ValueKey| {
            let label = self.label_tag(key.label)?;
            let name = key.name.as_ref().map(|it| self.name_tag(it)).transpose()?;
            let slot = match is_new {
                true => name.clone().unwrap_or_else(|| label.clone()),
                false => self.store.tag("secret", key.secret.expose())?,
            };
            let text = Zeroizing::new(serde_json::to_vec(key).expect("a key is plain data"));
            Ok(KeyRow { sealed: self.store.seal(&slot, &text)?, slot, label: Some(label), name })
        };
        keys.chunks(PAGE).try_for_each(|keys| {
            self.store.rows()?.insert(&keys.iter().map(row).collect::<Result<Vec<_>>>()?)
        })
    }

    pub fn each(&self, mut visit: impl FnMut(ValueKey)) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let mut rows = self.store.rows()?.page(&after, PAGE)?;
            rows.iter().try_for_each(|row| self.open(row).map(&mut visit))?;
            let Some(last) = rows.pop() else { return Ok(()) };
            after = last.slot;
        }
    }

    pub fn get(&self, label: Label) -> Result<Arc<[ValueKey]>> {
        if let Some(keys) = self.by_label.read().unwrap_or_else(PoisonError::into_inner).get(&label)
        {
            return Ok(keys.clone());
        }
        let found = self.find(&[self.label_tag(label)?])?;
        Ok(self.remember(label, found.into_iter().filter(|key| key.label == label).collect()))
    }

    fn remember(&self, label: Label, keys: Arc<[ValueKey]>) -> Arc<[ValueKey]> {
        let mut cache = self.by_label.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= CACHED {
            cache.clear();
        }
        cache.insert(label, keys.clone());
        keys
    }

    pub fn named(&self, name: &str) -> Result<Vec<(Handle, Secret)>> {
        let found = self.find(&[self.name_tag(name)?])?.into_iter().filter_map(as_subject);
        Ok(found.filter(|it| it.0 == name).map(|it| it.1).collect())
    }

    pub fn knows(&self, name: &Text) -> bool {
        self.by_name.contains_key(name)
    }

    fn look_up(&mut self, names: &mut Vec<&Text>) -> Result<()> {
        for names in names.chunks(PAGE) {
            let tags = names.iter().map(|name| self.name_tag(name)).collect::<Result<Vec<_>>>()?;
            for key in self.find(&tags)? {
                // The outcome that follows will ask by handle.
                self.remember(key.label, [key.clone()].into());
                as_subject(key).map(|(name, subject)| self.by_name.entry(name).or_insert(subject));
            }
        }
        names.retain(|name| !self.knows(name));
        Ok(())
    }

    /// Finds or makes the keys of many subjects, in three statements.
    pub fn expect(&mut self, names: HashSet<&Text>) -> Result<()> {
        if self.by_name.len() >= CACHED {
            self.by_name.clear();
        }
        let mut names: Vec<&Text> = names.into_iter().collect();
        // Machines that insert in the same order cannot deadlock.
        names.sort_unstable();
        self.look_up(&mut names)?;
        let new = |name: &&Text| ValueKey {
            label: Label::Subject(Handle(rand::random())),
            name: Some((*name).clone()),
            secret: Secret::random(),
            since: 0,
        };
        self.insert(&names.iter().map(new).collect::<Vec<_>>(), true)?;
        self.look_up(&mut names)
    }

    pub fn subject(&mut self, name: &Text) -> Result<(Handle, Secret)> {
        if !self.knows(name) {
            self.expect([name].into_iter().collect())?;
        }
        self.by_name.get(name).cloned().ok_or_else(just_erased)
    }

    pub fn secret(&mut self, label: Label, since: u64) -> Result<Secret> {
        if self.get(label)?.is_empty() {
            self.insert(&[ValueKey { label, name: None, secret: Secret::random(), since }], true)?;
            self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner).remove(&label);
        }
        self.get(label)?.first().map(|key| key.secret.clone()).ok_or_else(just_erased)
    }

    pub fn add(&mut self, key: &ValueKey) {
        self.by_label.get_mut().unwrap_or_else(PoisonError::into_inner).remove(&key.label);
        self.unwritten.push(key.clone());
    }

    pub fn write(&mut self) -> Result<()> {
        self.insert(&self.unwritten, false).map(|()| self.unwritten.clear())
    }

    pub fn destroy(
        store: &KeyStore,
        labels: impl IntoIterator<Item = (Label, u64)>,
    ) -> Result<Self> {
        let (keys, labels) = (Self::new(store.clone()), HashMap::from_iter(labels));
        let tags = labels.keys().map(|label| keys.label_tag(*label)).collect::<Result<Vec<_>>>()?;
        let mut doomed = Vec::new();
        for row in store.rows()?.find(&tags)? {
            let key = keys.open(&row)?;
            doomed.extend(labels.get(&key.label).filter(|seq| key.since <= **seq).map(|_| row));
        }
        store.rows()?.delete(&doomed).map(|()| keys)
    }
}
