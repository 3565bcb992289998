//! Runs `kubectl chronosdb report`, and unpacks what it wrote.

use std::{collections::BTreeMap, path::Path};

use crate::generate::files_under;
use crate::programs::{command, run};
use crate::{Namespace, Operator};

impl Namespace {
    /// The report's files by their paths, as the user of `kubeconfig` gets them. The operator is looked for here.
    pub async fn report(&self, database: &str, kubeconfig: &Path) -> BTreeMap<String, String> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut plugin = command(Operator::ChronosDb.binary());
        plugin.arg0("kubectl-chronosdb").current_dir(&folder).arg("--kubeconfig").arg(kubeconfig);
        let archive =
            run(plugin.args(["report", database, "-n", self.name(), "--operator-namespace", self.name()])).await;
        run(command("tar").current_dir(&folder).args(["-xzf", archive.trim()])).await;
        let root = folder.path().join(archive.trim().trim_end_matches(".tar.gz"));
        let read = |file: std::path::PathBuf| {
            let path = file.strip_prefix(&root).expect("a file of the report").display().to_string();
            (path, std::fs::read_to_string(file).expect("text"))
        };
        files_under(&root).into_iter().map(read).collect()
    }
}
