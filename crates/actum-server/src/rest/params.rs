//! Reading a request's path and query, with the library's errors.

use std::fmt::Display;
use std::str::FromStr;

use actum::tokens::{Permit, Role};
use actum::{Error, Filter, Ref, Result};
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::{Access, Failure, Server};

/// A request about one stream, and perhaps one thing in it.
pub struct Asked {
    pub server: Server,
    pub headers: HeaderMap,
    path: Vec<String>,
    query: Vec<(String, String)>,
}

impl FromRequestParts<Server> for Asked {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Failure> {
        let unreadable = || Error::bad_input("the URL is not percent-encoded UTF-8");
        let Path(path) = Path::from_request_parts(parts, server).await.map_err(|_| unreadable())?;
        let Query(query) = Query::try_from_uri(&parts.uri).map_err(|_| unreadable())?;
        Ok(Self {
            server: server.clone(),
            headers: std::mem::take(&mut parts.headers),
            path,
            query,
        })
    }
}

impl Asked {
    pub fn access(&self, permit: Permit) -> Result<Access, Failure> {
        self.server.authorize(&self.headers, &self.path[0], permit)
    }

    /// Access for reading, with or without values as the parameter `values` asks.
    pub fn reading(&mut self) -> Result<Access, Failure> {
        let mut access = self.access(Permit::Read)?;
        match self.one("values")? {
            Some(true) => access.grant.require(Permit::Values)?,
            Some(false) => std::sync::Arc::make_mut(&mut access.grant).role = Role::Reader,
            None => {}
        }
        Ok(access)
    }

    /// The second name in the path.
    pub fn name(&self) -> &str {
        &self.path[1]
    }

    pub fn entry(&self) -> Ref {
        let Ok(entry) = self.name().parse();
        entry
    }

    /// Takes every parameter called `name`.
    pub fn all<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Vec<T>> {
        let parse = |(_, text): (_, String)| {
            text.parse().map_err(|cause| Error::bad_input(format!("`{name}`: {cause}")))
        };
        self.query.extract_if(.., |(found, _)| found == name).map(parse).collect()
    }

    /// Takes the parameter called `name`.
    pub fn one<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        match self.all(name)? {
            all if all.len() > 1 => Err(Error::bad_input(format!("`{name}` is given twice"))),
            mut all => Ok(all.pop()),
        }
    }

    pub fn required<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<T> {
        self.one(name)?
            .ok_or_else(|| Error::bad_input(format!("the parameter `{name}` is missing")))
    }

    /// Takes the rest as a filter. A misspelt condition is an error, or it would match everything.
    pub fn filter(&mut self) -> Result<Filter> {
        let filter = Filter {
            action: self.one("action")?,
            agent: self.one("agent")?,
            target: self.one("target")?,
            subject: self.one("subject")?,
            policy: self.one("policy")?,
            status: self.one("status")?,
            session: self.one("session")?,
            trace: self.one("trace")?,
            approver: self.one("approver")?,
            input: self.one("input")?,
            since: self.one("since")?,
            until: self.one("until")?,
            condition: self.one("where")?,
            limit: self.one("limit")?,
            newest_first: self.one("newest_first")?.unwrap_or(false),
            cursor: self.one("cursor")?,
            complete: self.one("complete")?.unwrap_or(false),
        };
        self.finish().map(|()| filter)
    }

    /// Fails if any parameter has not been taken.
    pub fn finish(&self) -> Result<()> {
        self.query.first().map_or(Ok(()), |(name, _)| {
            Err(Error::bad_input(format!(
                "{name:.40?} is not a parameter here; /openapi.json lists them"
            )))
        })
    }
}

/// Reads a JSON object.
pub fn object<T: DeserializeOwned>(json: &str) -> Result<T> {
    if !json.trim_start().starts_with('{') {
        return Err(Error::bad_input("the request must be a JSON object"));
    }
    serde_json::from_str(json)
        .map_err(|cause| Error::bad_input(format!("the request cannot be used: {cause}")))
}
