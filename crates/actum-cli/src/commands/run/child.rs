//! Running a program so that it gets the signals meant for it, and we outlive it.

use std::io;
use std::process::{Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

/// How a program ended.
pub struct Ended {
    pub status: ExitStatus,
    /// Whether this process was interrupted meanwhile.
    interrupted: bool,
}

/// Runs `command` to its end. An error means that it never started.
pub fn run(command: &mut Command) -> io::Result<Ended> {
    let mut signals = SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = command.spawn()?;
    // `nohup` and `&` have these ignored. Catching them any earlier would undo that for the child.
    for signal in [SIGINT, SIGHUP, SIGQUIT] {
        signals.add_signal(signal).expect("these signals can be caught");
    }
    let (mut ended, mut interrupted) = (None, false);
    loop {
        // Until it has been waited for, its id cannot pass to another process.
        for origin in if ended.is_some() { signals.pending() } else { signals.wait() } {
            interrupted |= origin.signal == SIGINT;
            // A terminal sends its keys' signals to the child as well.
            let typed = origin.process.is_none() && matches!(origin.signal, SIGINT | SIGQUIT);
            if let Some(signal) = Signal::from_named_raw(origin.signal)
                && ended.is_none()
                && !typed
                && origin.signal != SIGCHLD
            {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
        match ended {
            Some(status) => return Ok(Ended { status, interrupted }),
            None => ended = child.try_wait().expect("nothing else waits for this child"),
        }
    }
}

impl Ended {
    /// Dies of the interrupt that killed the program, or a calling shell would go on with its script.
    pub fn share_interrupt(&self) {
        if self.interrupted
            && std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(SIGINT)
        {
            let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
        }
    }
}
