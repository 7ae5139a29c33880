//! Real witnesses and a real timestamp authority, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::common::{ACTUM, Background, Machine, finish, first_line};

/// A program in the environment that `./test` makes for the witness that we did not write.
pub fn theirs(program: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv-witness/bin").join(program);
    assert!(path.exists(), "{} is missing; ./test installs it", path.display());
    path
}

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(mut happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !happened() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub struct Witness {
    pub key: String,
    pub url: String,
    pub process: Option<Background>,
    pub machine: Machine,
}

impl Witness {
    /// `actum witness`, following the stream of `owner`.
    pub fn ours(owner: &Machine, init: &str) -> Self {
        Self::following(&owner.actum("fingerprint --vkey").ok().out, init)
    }

    pub fn following(vkey: &str, init: &str) -> Self {
        let machine = Machine::new();
        let key = machine.actum(&format!("witness init {init}")).ok().out.trim().into();
        let mut witness = Self { key, url: String::new(), process: None, machine };
        witness.machine.actum(&format!("witness add {vkey}")).ok();
        witness.restart();
        witness
    }

    pub fn follow(&self, owner: &Machine) {
        self.machine
            .actum(&format!("witness add {}", owner.actum("fingerprint --vkey").ok().out))
            .ok();
    }

    pub fn restart(&mut self) {
        self.process = None;
        let mut command = self.machine.command(ACTUM);
        command.args(["witness", "serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::null());
        let mut process = Background(command.stdout(Stdio::piped()).spawn().unwrap());
        self.url = first_line(process.0.stdout.take().unwrap()).rsplit(' ').next().unwrap().into();
        self.process = Some(process);
    }

    /// `aics-witness`, following the stream of `owner`.
    pub fn aics(owner: &Machine) -> Self {
        let (machine, program) = (Machine::new(), theirs("aics-witness"));
        let run = |words: &[&str]| finish(machine.command(&program).args(words), "").ok().out;
        let made = run(&["init", "--name", "aics.example/w"]);
        let key =
            made.split_whitespace().find(|it| it.starts_with("aics.example/w+")).unwrap().into();
        let vkey = owner.actum("fingerprint --vkey").ok().out;
        run(&["add-log", "--origin", vkey.split('+').next().unwrap(), "--vkey", vkey.trim()]);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = machine.command(&program);
        command.args(["serve", "--listen", &address]).stdout(Stdio::null()).stderr(Stdio::null());
        let process = Some(Background(command.spawn().unwrap()));
        eventually(|| std::net::TcpStream::connect(&address).is_ok());
        Self { key, url: format!("http://{address}"), process, machine }
    }

    /// Its line in a policy.
    pub fn line(&self, name: &str) -> String {
        format!("witness {name} {} {}\n", self.key, self.url)
    }

    /// A policy that requires it alone.
    pub fn alone(&self) -> String {
        self.line("w") + "quorum w\n"
    }
}

/// Starts `openssl ts` behind a URL. Its certificate is `NAME.pem` on `machine`, under `NAME-ca.pem`.
pub fn authority(machine: &Machine, name: &str, key: &str, digest: &str) -> String {
    let settings = format!(
        "[tsa]\ndefault_tsa=a\n[a]\nserial={name}.serial\nsigner_cert={name}.pem\nsigner_key={name}.key\n\
         signer_digest={digest}\ndefault_policy=1.2.3.4\ndigests=sha256\nclock_precision_digits=3\n\
         [usage]\nextendedKeyUsage=critical,timeStamping\n"
    );
    machine.write(&format!("{name}.cnf"), settings);
    let script = format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca -keyout ca.key -out {name}-ca.pem
         openssl req -newkey {key} -nodes -subj /CN={name} -keyout {name}.key |
           openssl x509 -req -CA {name}-ca.pem -CAkey ca.key -set_serial 1 -extfile {name}.cnf -extensions usage -out {name}.pem"
    );
    machine.sh(&script).ok();
    let (socket, query) = (TcpListener::bind("127.0.0.1:0").unwrap(), machine.path("query.tsq"));
    let url = format!("http://{}/", socket.local_addr().unwrap());
    let mut openssl = machine.command("openssl");
    openssl.args(["ts", "-reply", "-queryfile", "query.tsq", "-config", &format!("{name}.cnf")]);
    std::thread::spawn(move || {
        for mut stream in socket.incoming().map(Result::unwrap).map(BufReader::new) {
            let head = stream.by_ref().lines().map(|it| it.unwrap().to_lowercase());
            let head: Vec<_> = head.take_while(|it| !it.is_empty()).collect();
            assert!(head.contains(&"content-type: application/timestamp-query".into()));
            let length =
                head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap()];
            stream.read_exact(&mut body).unwrap();
            std::fs::write(&query, body).unwrap();
            let reply = openssl.output().unwrap().stdout;
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", reply.len());
            stream.get_mut().write_all(&[head.as_bytes(), &reply].concat()).unwrap();
        }
    });
    url
}
