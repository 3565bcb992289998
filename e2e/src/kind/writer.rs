//! A client that writes throughout a test, and afterwards looks for every write that was acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::Database;
use crate::eventually;

const INTERVAL: Duration = Duration::from_millis(50);
/// A write that takes longer is given up, and the next goes over a new connection, perhaps to another member.
const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Writer {
    database: Database,
    prefix: String,
    log: Arc<Mutex<WriteLog>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct WriteLog {
    acknowledged: Vec<u64>,
    failures: Vec<String>,
    last: Option<Instant>,
    longest_pause: Duration,
}

#[derive(Debug)]
pub struct Report {
    pub acknowledged: usize,
    /// Writes that ended in an error or a timeout. They may or may not have been applied.
    pub failed: usize,
    /// Their errors, each once.
    pub errors: BTreeSet<String>,
    /// The longest time between two acknowledgements, which are 50 ms apart at best.
    pub longest_pause: Duration,
    /// The keys that were acknowledged and are not there.
    pub lost: Vec<String>,
}

impl Database {
    /// Starts a client that writes until it is verified. Returns after its first write.
    pub async fn writer(&self) -> Writer {
        Writer::start(self.clone()).await
    }
}

impl Writer {
    async fn start(database: Database) -> Self {
        let prefix = format!("{}writer/{:08x}/", database.prefix, rand::random::<u32>());
        let log = Arc::<Mutex<WriteLog>>::default();
        let task = tokio::spawn(write(database.clone(), prefix.clone(), log.clone()));
        let writer = Self { database, prefix, log, task };
        writer.wait_for_write().await;
        writer
    }

    pub fn acknowledged(&self) -> usize {
        self.log.lock().acknowledged.len()
    }

    /// Waits until one more write is acknowledged.
    pub async fn wait_for_write(&self) {
        let before = self.acknowledged();
        eventually("a write to be acknowledged", 180, async || (self.acknowledged() > before).then_some(())).await;
    }

    /// The longest pause since the last call, for measuring one step of a test.
    pub async fn take_longest_pause(&self) -> Duration {
        self.wait_for_write().await;
        std::mem::take(&mut self.log.lock().longest_pause)
    }

    /// Stops, once the database takes writes, and reads everything back.
    pub async fn finish(self) -> Report {
        self.wait_for_write().await;
        self.task.abort();
        let log = std::mem::take(&mut *self.log.lock());
        let stored = self.database.dump(&self.prefix).await;
        let missing = |number: &u64| {
            let key = format!("{}{number}", self.prefix);
            (stored.get(key.as_bytes()) != Some(&number.to_string().into_bytes())).then_some(key)
        };
        Report {
            acknowledged: log.acknowledged.len(),
            failed: log.failures.len(),
            errors: log.failures.into_iter().collect(),
            longest_pause: log.longest_pause,
            lost: log.acknowledged.iter().filter_map(missing).collect(),
        }
    }

    /// Finishes, and panics if an acknowledged write is lost.
    pub async fn verify(self) -> Report {
        let report = self.finish().await;
        assert!(report.lost.is_empty(), "acknowledged writes are lost: {report:?}");
        eprintln!("{report:?}");
        report
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn write(database: Database, prefix: String, log: Arc<Mutex<WriteLog>>) {
    let mut connection = None;
    for number in 0_u64.. {
        if connection.is_none() {
            // The Secret is read again, as a pod's mounted copy would follow a rotation.
            connection = database.connect(database.tls().await).await.ok();
        }
        if let Some(client) = &mut connection {
            let put =
                tokio::time::timeout(TIMEOUT, client.put(format!("{prefix}{number}"), number.to_string(), None)).await;
            let mut log = log.lock();
            match put
                .map_err(|late| late.to_string())
                .and_then(|put| put.map_err(|error| format!("{:.200}", error.to_string())))
            {
                Ok(_) => {
                    log.acknowledged.push(number);
                    let pause = log.last.replace(Instant::now()).map(|last| last.elapsed());
                    log.longest_pause = log.longest_pause.max(pause.unwrap_or_default());
                }
                Err(error) => {
                    log.failures.push(error);
                    connection = None;
                }
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
