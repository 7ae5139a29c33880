//! The root key on a PKCS#11 token, which is SoftHSM2.

use crate::common::{Machine, Ran};

const MODULE: &str = "module-path=/usr/lib/softhsm/libsofthsm2.so";

/// Runs `script` where there is a token, with the URIs of two keys on it in `$first` and `$second`.
fn with_token(machine: &Machine, script: &str) -> Ran {
    machine.sh(&format!(
        r#"export SOFTHSM2_CONF=$PWD/hsm.conf ACTUM_PKCS11_PIN=4321
        if mkdir tokens 2>/dev/null; then
          echo "directories.tokendir = $PWD/tokens" > hsm.conf
          softhsm2-util --init-token --free --label 'our hsm' --pin 4321 --so-pin 8765
        fi
        first='pkcs11:token=our%20hsm;object=first?{MODULE}'
        second=${{first/first/second}}
        {script}"#
    ))
}

#[test]
fn a_stream_is_created_with_a_root_key_that_never_leaves_the_token() {
    let machine = Machine::new();
    let run = |script| with_token(&machine, script);
    run("actum init --root-key $first; actum run --action ping -- true; ls keys/*")
        .ok()
        .says("signing-")
        .never_says("root-");
    machine.actum("keys rotate").fails("no_key", "--root-key");
    run("ACTUM_PKCS11_PIN=0000 actum keys rotate --root-key $first")
        .fails("no_key", "the PIN is wrong");
    run("ACTUM_PKCS11_PIN= actum keys rotate --root-key $first")
        .fails("no_key", "set ACTUM_PKCS11_PIN");
    run("actum keys rotate --root-key $second").fails("no_key", "exactly one Ed25519 key pair");
    run("actum keys rotate --root-key ${first/our/their}").fails("no_key", "0 tokens");
    run("actum keys rotate --root-key $first.gone").fails("no_key", "module-path");
    run("actum keys rotate --root-key \"$first&pin-value=4321\"")
        .fails("bad_input", "pin-source")
        .never_says("4321");
    run(r#"printf '4321\r\n' > pin; ACTUM_PKCS11_PIN= ACTUM_ROOT_KEY="$first&pin-source=pin" actum keys rotate"#).ok();
    machine.actum("verify").ok().says("4 entries");
}

#[test]
fn a_root_key_moves_to_a_token_and_from_one_key_there_to_another() {
    let machine = Machine::with_refund();
    let run = |script| with_token(&machine, script);
    run("actum keys take-root -o $first").fails("bad_input", "never copied");
    run("actum keys rotate --root -o $first; ls keys/*").ok().never_says("root-");
    run("actum keys rotate --root --root-key $first -o $first").fails("bad_input", "already");
    run("actum keys rotate --root --root-key $first -o $second").ok();
    run("actum keys rotate --root-key $first").fails("no_key", "not this stream's root key");
    run("actum keys rotate --root-key $second; actum verify").ok().says("6 entries");
}
