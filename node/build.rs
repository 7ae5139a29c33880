//! Links the library so that Node can load it, and never unloads it under a running thread.

fn main() {
    napi_build::setup();
}
