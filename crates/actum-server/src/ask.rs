//! The reads that REST and gRPC share, and the limits on those that take long.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use actum::core::canonical::Member;
use actum::export::{Exported, Format};
use actum::query::{Asker, Item, Search};
use actum::tokens::Permit;
use actum::{Filter, Reader, Ref, Result};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::{Access, Failure, Server};

/// How many long answers, and how many tails, may be under way.
pub const MOST_OPEN: usize = 48;

/// How many exports may be under way. Each has a thread, which waits for its client.
pub const MOST_EXPORTS: usize = 16;

/// About how many bytes are read for a client at a time.
pub const CHUNK: usize = 64 << 10;

/// How often a tail that has caught up looks again.
const TAIL_PAUSE: Duration = Duration::from_millis(100);

/// The parts of a long answer. One that is not whole ends with an error.
pub type Parts<T> = mpsc::Receiver<Result<T, Failure>>;

/// A part of an export.
pub enum Piece {
    Bytes(Vec<u8>),
    End(Box<Exported>),
}

impl Access {
    /// The stream as it is now, without values unless the role may see them. This blocks.
    pub fn reader(&self) -> Result<Reader> {
        let reader = self.stream.log.read()?;
        Ok(if self.grant.allows(Permit::Values) { reader } else { reader.without_values() })
    }

    /// Questions about the stream, without values unless the role may see them.
    pub fn search(&self) -> Search {
        let search = self.stream.log.search();
        if self.grant.allows(Permit::Values) { search } else { search.without_values() }
    }

    pub(crate) fn receipt(&self, name: &Ref, reveal: &[String]) -> Result<String> {
        reveal.iter().try_for_each(|_| self.grant.require(Permit::Values))?;
        Ok(self.reader()?.receipt(name, reveal)?.to_string())
    }

    pub(crate) fn rules_json(&self) -> Result<String> {
        Ok(self.stream.log.rules()?.map_or("null".into(), |rules| rules.entry().spelt()))
    }
}

/// Sends the parts of one answer to a client who may be slow, gone, or no longer welcome.
struct Outlet<T> {
    server: Server,
    access: Access,
    parts: mpsc::Sender<Result<T, Failure>>,
    /// Room for the error, which must arrive however full the channel is.
    last: mpsc::OwnedPermit<Result<T, Failure>>,
    _slot: OwnedSemaphorePermit,
}

impl<T: Send + 'static> Outlet<T> {
    fn open(
        server: &Server,
        access: &Access,
        slots: &Arc<tokio::sync::Semaphore>,
    ) -> Result<(Self, Parts<T>), Failure> {
        let _slot = slots.clone().try_acquire_owned().map_err(|_| Failure::busy("long reads"))?;
        let (parts, receiver) = mpsc::channel(3);
        let last = parts.clone().try_reserve_owned().expect("the channel is new");
        Ok((Self { server: server.clone(), access: access.clone(), parts, last, _slot }, receiver))
    }

    fn asker(&self) -> Asker {
        let parts = self.parts.clone();
        Asker::until(move || parts.is_closed())
    }

    async fn send(&self, part: T) -> Result<(), Failure> {
        self.access.still_holds()?;
        let patience = self.server.longest_pause();
        self.parts.send_timeout(Ok(part), patience).await.map_err(|_| Failure::slow())
    }

    fn close(self, result: Result<(), Failure>) {
        if let Err(failure) = result {
            self.last.send(Err(failure));
        }
    }
}

impl Server {
    /// Runs `work`, which may read the whole stream, where it holds up no quick read.
    pub async fn scan<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let slot = self
            .0
            .long_reads
            .clone()
            .try_acquire_owned()
            .map_err(|_| Failure::busy("long reads"))?;
        self.0.scans.run(move || work().inspect(|_| drop(slot))).await
    }

    /// Opens a source, and asks it for parts as fast as the client takes them, until it has none.
    /// No thread waits for the client.
    pub(crate) async fn pull<T, S>(
        &self,
        access: &Access,
        open: impl FnOnce(&Access) -> Result<S> + Send + 'static,
    ) -> Result<Parts<T>, Failure>
    where
        T: Send + 'static,
        S: FnMut() -> Result<Vec<T>> + Send + 'static,
    {
        let ((outlet, parts), access) =
            (Outlet::open(self, access, &self.0.long_reads)?, access.clone());
        let asker = outlet.asker();
        let mut source = self.0.scans.run(move || asker.asks(|| open(&access))).await?;
        tokio::spawn(async move {
            let pour = async {
                loop {
                    let asker = outlet.asker();
                    let some;
                    (some, source) = outlet
                        .server
                        .0
                        .scans
                        .run(move || Ok((asker.asks(&mut source)?, source)))
                        .await?;
                    if some.is_empty() {
                        return Ok(());
                    }
                    for part in some {
                        outlet.send(part).await?;
                    }
                }
            };
            let result = pour.await;
            outlet.close(result);
        });
        Ok(parts)
    }

    /// Follows a stream until the client leaves, its token lapses or the server stops.
    pub(crate) async fn tail(
        &self,
        access: &Access,
        filter: Filter,
    ) -> Result<Parts<Item>, Failure> {
        let ((outlet, parts), search) =
            (Outlet::open(self, access, &self.0.tails)?, access.search());
        let asker = outlet.asker();
        let mut tail = self.read(move || asker.asks(|| search.tail(&filter))).await?;
        tokio::spawn(async move {
            let follow = async {
                while !outlet.parts.is_closed() {
                    let asker = outlet.asker();
                    let items;
                    (items, tail) =
                        outlet.server.read(move || Ok((asker.asks(|| tail.poll())?, tail))).await?;
                    outlet.access.still_holds()?;
                    for item in items {
                        outlet.send(item).await?;
                    }
                    if tail.is_caught_up() {
                        tokio::time::sleep(TAIL_PAUSE).await;
                    }
                }
                Ok(())
            };
            let result = tokio::select! {
                result = follow => result,
                () = outlet.server.stopping() => Err(Failure::stopping()),
            };
            outlet.close(result);
        });
        Ok(parts)
    }

    /// Starts an export. A role without values gets none unless it asks, which is refused.
    pub(crate) fn export(
        &self,
        access: &Access,
        filter: Filter,
        format: Format,
        values: Option<bool>,
    ) -> Result<Parts<Piece>, Failure> {
        if values == Some(true) {
            access.grant.require(Permit::Values)?;
        }
        let values = if access.grant.allows(Permit::Values) { values } else { Some(false) };
        let (outlet, parts) = Outlet::open(self, access, &self.0.long_reads)?;
        let turn = self.0.exporting.take(access, 1)?;
        let runtime = tokio::runtime::Handle::current();
        self.0.exports.start(move || {
            let _turn = turn;
            if outlet.parts.is_closed() {
                return;
            }
            let stream = &outlet.access.stream;
            let exporter = stream.log.exporter().trust(stream.trust).values(values);
            let mut pipe = Pipe { outlet: &outlet, runtime, held: Vec::new() };
            let write = || exporter.write(&filter, format, &mut pipe);
            let exported = outlet.asker().asks(write).map_err(Failure::from);
            let result = exported
                .and_then(|it| pipe.pass_on().and_then(|()| pipe.send(Piece::End(it.into()))));
            outlet.close(result);
        })?;
        Ok(parts)
    }
}

/// Holds back whatever does not fill a chunk, so that an export which fails at once is an error
/// with its own status, and not a file that is broken off.
struct Pipe<'a> {
    outlet: &'a Outlet<Piece>,
    runtime: tokio::runtime::Handle,
    held: Vec<u8>,
}

impl Pipe<'_> {
    fn send(&self, piece: Piece) -> Result<(), Failure> {
        self.runtime.block_on(self.outlet.send(piece))
    }

    fn pass_on(&mut self) -> Result<(), Failure> {
        let bytes = std::mem::take(&mut self.held);
        self.send(Piece::Bytes(bytes))
    }
}

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.held.len() == CHUNK {
            self.pass_on().map_err(|failure| io::Error::other(failure.error))?;
        }
        let taken = bytes.len().min(CHUNK - self.held.len());
        self.held.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A document's text.
pub fn json(document: &impl serde::Serialize) -> String {
    serde_json::to_string(document).expect("answers are plain data")
}
