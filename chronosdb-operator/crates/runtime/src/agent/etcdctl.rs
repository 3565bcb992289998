//! Runs etcdctl in a member's container as a ChronosDBUser, for `kubectl chronosdb ctl --as`.

use std::{
    ffi::OsString,
    fs::File,
    io::{BufRead, BufReader, Write, stdin},
    os::fd::{AsFd, AsRawFd},
    process::{self, Command, ExitCode},
};

use anyhow::{Context, Result};
use chronosdb_etcd::tls::{self, Chain};
use chronosdb_protocol::{login::UserLogin, pod::TLS_DIRECTORY};

/// It is in memory, and writable even if the root file system is not.
const SHARED_MEMORY: &str = "/dev/shm";

#[derive(clap::Args, Debug)]
pub struct EtcdctlAs {
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl EtcdctlAs {
    pub fn run(self) -> Result<ExitCode> {
        // Read byte by byte, so that the rest of the input is left for etcdctl.
        let (mut input, mut line) =
            (BufReader::with_capacity(1, File::from(stdin().as_fd().try_clone_to_owned()?)), String::new());
        input.read_line(&mut line)?;
        let UserLogin { identity, username, password } =
            serde_json::from_str(&line).context("cannot read the login")?;

        // The file has no name, so the key is gone with this process, however that ends.
        let mut file = tempfile::tempfile_in(SHARED_MEMORY).context("cannot store the certificate")?;
        file.write_all(identity.as_bytes())?;
        let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());

        let mut etcdctl = Command::new("etcdctl");
        etcdctl.arg(format!("--cacert={TLS_DIRECTORY}/{}", tls::bundle(Chain::Server)));
        etcdctl.args([format!("--cert={path}"), format!("--key={path}")]).args(self.arguments);
        etcdctl.envs(password.map(|password| ("ETCDCTL_USER", format!("{username}:{password}"))));
        let code = etcdctl.status().context("cannot run etcdctl")?.code().and_then(|code| u8::try_from(code).ok());
        Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
    }
}
