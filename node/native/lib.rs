//! The native half of the npm package. `src/native.ts` declares its functions.
//!
//! Crossing from JavaScript is slow, so whatever has parts crosses as one string of JSON, and so
//! does an error, as its message.

mod ask;
mod port;
mod record;
mod toolprint;
mod values;

use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

use actum_binding::{Handle, to_json};
use napi::bindgen_prelude::{
    External, FromNapiValue, FunctionCallContext, JsObjectValue, Object, ToNapiValue,
};
use napi::{Env, sys};

use crate::record::Recorder;

type Stream = External<Arc<Handle>>;

/// What a function throws.
struct Thrown(napi::Error);

type Result<T> = std::result::Result<T, Thrown>;

impl From<napi::Error> for Thrown {
    fn from(error: napi::Error) -> Self {
        Self(error)
    }
}

impl From<actum::Error> for Thrown {
    fn from(error: actum::Error) -> Self {
        Self(napi::Error::from_reason(to_json(&error).unwrap_or(error.message)))
    }
}

impl From<actum::core::Malformed> for Thrown {
    fn from(cause: actum::core::Malformed) -> Self {
        actum::Error::from(cause).into()
    }
}

/// The arguments of a function, taken in order.
struct Args<'a> {
    context: FunctionCallContext<'a>,
    taken: usize,
}

impl Args<'_> {
    fn take<T: FromNapiValue>(&mut self) -> Result<T> {
        self.taken += 1;
        Ok(self.context.get(self.taken - 1)?)
    }

    fn text(&mut self) -> Result<String> {
        self.take()
    }

    fn stream(&mut self) -> Result<Arc<Handle>> {
        self.take::<&Stream>().map(|stream| Arc::clone(stream))
    }

    fn env(&self) -> &Env {
        self.context.env
    }
}

/// The module, as one thread sees it.
struct Exports<'a> {
    env: Env,
    object: Object<'a>,
    recorder: Rc<Recorder>,
}

impl Exports<'_> {
    fn add<T: ToNapiValue + 'static>(
        &mut self,
        name: &str,
        function: fn(&Rc<Recorder>, Args<'_>) -> Result<T>,
    ) -> napi::Result<()> {
        let recorder = self.recorder.clone();
        let function = self.env.create_function_from_closure::<(), T, _>(name, move |context| {
            function(&recorder, Args { context, taken: 0 }).map_err(|thrown| thrown.0)
        })?;
        self.object.set_named_property(name, function)
    }
}

fn register(env: sys::napi_env, exports: sys::napi_value) -> napi::Result<sys::napi_value> {
    let object = Object::from_raw(env, exports);
    let mut module = Exports { env: Env::from_raw(env), object, recorder: Rc::default() };
    module.object.set_named_property("version", env!("CARGO_PKG_VERSION"))?;
    module.add("run", |_, mut args| {
        Ok(u32::from(actum_cli::run(args.take::<Vec<String>>()?.into_iter().map(OsString::from))))
    })?;
    record::export(&mut module)?;
    toolprint::export(&mut module)?;
    ask::export(&mut module)?;
    Ok(exports)
}

#[napi::ctor::ctor(crate_path = ::napi::ctor)]
fn on_load() {
    napi::bindgen_prelude::register_module_export_hook(register);
}
