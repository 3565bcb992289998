//! Times backup and restore beside etcd's own tools: `make bench-backup`. docs/performance.md has the method.

#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../tests/control_plane/backup_data/test_env.rs"]
mod test_env;

use std::path::Path;
use std::time::{Duration, Instant};

use e2e::programs::run;
use serde_json::{Value, json};
use test_env::{DATABASE, Engine, TestEnv, backup_path, files, stored};

const VALUE_BYTES: usize = 50_000;
const ROUNDS: usize = 3;

/// Seconds, but for the last.
#[derive(Default)]
struct Round {
    save: f64,
    snapshot: f64,
    verify: f64,
    etcdutl: f64,
    fetch: f64,
    seed: f64,
    peak_mib: f64,
}

#[tokio::main]
async fn main() {
    println!(
        "| Data | Destination | `snapshot save` | Transfer | Verification | `snapshot restore` | Fetch | Whole restore | Peak memory |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for megabytes in [100, 1000] {
        let env = TestEnv::new();
        let (engine, (_minio, bucket)) = tokio::join!(env.engine(), env.minio());
        load(&engine, megabytes * 1_000_000).await;
        for (name, store) in [("volume", env.volume().0), ("MinIO", bucket)] {
            let mut rounds = Vec::new();
            for _ in 0..ROUNDS {
                rounds.push(round(&env, &engine, &store).await);
            }
            let median = |figure: fn(&Round) -> f64| {
                let mut figures: Vec<f64> = rounds.iter().map(figure).collect();
                figures.sort_by(f64::total_cmp);
                figures[ROUNDS / 2]
            };
            let (save, etcdutl) = (median(|it| it.save), median(|it| it.etcdutl));
            let beside = |ours: f64, theirs: f64| format!("{ours:.2} s ({:.2}×)", ours / theirs);
            println!(
                "| {megabytes} MB | {name} | {save:.2} s | {} | {:.2} s | {etcdutl:.2} s | {} | {} | {:.0} MiB |",
                beside(median(|it| it.snapshot), save),
                median(|it| it.verify),
                beside(median(|it| it.fetch), etcdutl),
                beside(median(|it| it.seed), etcdutl),
                rounds.iter().map(|it| it.peak_mib).fold(0.0, f64::max),
            );
        }
    }
}

/// Random hexadecimal text, which compresses to half. It repeats only beyond the compressor's window.
async fn load(engine: &Engine, bytes: usize) {
    let mut pool = vec![0_u8; 8_000_000];
    rand::fill(&mut pool[..]);
    pool.iter_mut().for_each(|byte| *byte = b"0123456789abcdef"[usize::from(*byte % 16)]);
    for (key, value) in pool.chunks(VALUE_BYTES).cycle().take(bytes / VALUE_BYTES).enumerate() {
        engine.put(&format!("key/{key}"), value).await;
    }
}

async fn round(env: &TestEnv, engine: &Engine, store: &Value) -> Round {
    let (mut round, theirs) = (Round::default(), env.directory());
    let tool = async |name: &str, arguments: &[&str]| {
        run(&mut e2e::programs::command("sync")).await;
        let began = Instant::now();
        run(env.tool(name).args(arguments).current_dir(&theirs)).await;
        began.elapsed().as_secs_f64()
    };
    round.save = tool("etcdctl", &["--endpoints", &engine.url, "snapshot", "save", "file"]).await;
    round.etcdutl = tool("etcdutl", &["snapshot", "restore", "file", "--data-dir=data"]).await;

    let backup = env.backup_args(engine, store, "bench");
    let seed = env.seed_args(stored(store, json!({"backup": backup_path("bench")}), json!("snapshot")));
    let directory = |args: &Value, key: &str| Path::new(args[key].as_str().expect("a path")).to_owned();
    let volume = directory(&seed, "volume");
    (round.snapshot, _) = watch(env, "snapshot", &backup, &volume, &mut round.peak_mib).await;
    (round.verify, _) = watch(env, "verify", &backup, &volume, &mut round.peak_mib).await;
    (round.seed, round.fetch) = watch(env, "seed", &seed, &volume, &mut round.peak_mib).await;
    for used in [theirs, volume, directory(&backup, "scratch"), directory(&seed, "scratch")] {
        std::fs::remove_dir_all(used).expect("a directory of ours");
    }
    // A proven backup is never taken again.
    let removal = json!({"store": store, "database": DATABASE, "backups": [backup_path("bench")], "histories": {}});
    env.work("prune", &removal).await.expect("a removal");
    round
}

/// Returns the task's time, and for how much of it `volume` was empty: the engine's tool fills it once all is fetched.
async fn watch(env: &TestEnv, task: &str, args: &Value, volume: &Path, peak_mib: &mut f64) -> (f64, f64) {
    run(&mut e2e::programs::command("sync")).await;
    let (began, worker, mut fetching) = (Instant::now(), env.spawn(task, args), 0.0);
    let status = format!("/proc/{}/status", worker.process.id().expect("it runs"));
    let sample = async {
        loop {
            let text = std::fs::read_to_string(&status).unwrap_or_default();
            let peak =
                text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
            *peak_mib = peak_mib.max(peak.unwrap_or(0.0) / 1024.0);
            if files(volume).is_empty() {
                fetching = began.elapsed().as_secs_f64();
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        report = worker.report() => drop(report.expect("the task succeeds")),
        () = sample => {}
    }
    (began.elapsed().as_secs_f64(), fetching)
}
