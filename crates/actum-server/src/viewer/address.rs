//! The query of a page's address, which holds all of the page's state.

use actum::export::markup::link;
use actum::{Error, Filter, Result};

#[derive(Clone, Default)]
pub struct Address(pub Vec<(String, String)>);

impl Address {
    pub fn parse(query: &str) -> Self {
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(query).unwrap_or_default();
        Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }

    /// The value of a parameter; empty if it is not given.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|it| it.0 == name).map_or("", |it| &it.1)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        let value = Some(self.get(name)).filter(|value| !value.is_empty());
        value.ok_or_else(|| Error::bad_input(format!("this address lacks its `{name}`")))
    }

    pub fn without(&self, name: &str) -> Self {
        Self(self.0.iter().filter(|it| it.0 != name).cloned().collect())
    }

    /// This with a parameter set or, if `value` is empty, left out.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut changed = self.without(name);
        changed.0.extend(Some((name.into(), value.to_string())).filter(|it| !it.1.is_empty()));
        changed
    }

    /// The relative address of `page` with these parameters.
    pub fn at(&self, page: &str) -> String {
        link(page, &self.0.iter().map(|(name, it)| (&**name, &**it)).collect::<Vec<_>>())
    }

    /// The filter that the parameters spell. One that is not a filter's is an error, so that a
    /// mistyped link does not show more than it asks for.
    pub fn filter(&self) -> Result<Filter> {
        let query = serde_urlencoded::to_string(&self.0).expect("pairs of text can be encoded");
        serde_urlencoded::from_str(&query)
            .map_err(|cause| Error::bad_input(format!("this filter cannot be read: {cause}")))
    }
}

/// The address of the page about whatever is called `name`.
pub fn named(page: &str, name: &str) -> String {
    link(page, &[("name", name)])
}
