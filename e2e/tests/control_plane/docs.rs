//! What the repository shows to users is current, and a real API server takes it.

use e2e::generate::{self, files_under, read};
use e2e::programs::checkout;
use e2e::{Object, control_plane, documents};
use serde_json::json;

/// The fenced blocks of one language in a Markdown text.
pub(crate) fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(String::from).collect()
}

/// Every Rust block of the page is part of one of these source files, white space aside.
pub(crate) fn assert_page_quotes(page: &str, sources: &[&str]) {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let blocks = code_blocks(&read(page), "rust");
    assert!(!blocks.is_empty());
    for block in blocks {
        assert!(sources.iter().any(|it| words(&read(it)).contains(&words(&block))), "not in {sources:?}:\n{block}");
    }
}

fn pages() -> Vec<(std::path::PathBuf, String)> {
    let mut files = files_under(&checkout().join("docs"));
    files.extend(checkout().read_dir().expect("the checkout").flatten().map(|entry| entry.path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    files.into_iter().map(|file| (file.clone(), std::fs::read_to_string(file).expect("a page"))).collect()
}

#[tokio::test]
async fn generated_files_are_current() {
    let stale = generate::stale().await;
    assert!(stale.is_empty(), "run `make generate`; these are stale: {stale:#?}");
}

#[tokio::test]
async fn every_manifest_in_the_docs_and_samples_is_accepted() {
    let ns = control_plane::namespace().await;
    let samples = files_under(&checkout().join("deploy/samples"));
    let mut texts: Vec<_> =
        samples.into_iter().map(|file| (file.clone(), std::fs::read_to_string(file).unwrap())).collect();
    // The example operator's test applies the manifest on its page.
    for (file, page) in pages().into_iter().filter(|(file, _)| !file.ends_with("writing-an-operator.md")) {
        texts.extend(code_blocks(&page, "yaml").into_iter().map(|block| (file.clone(), block)));
    }

    let (mut accepted, mut refused) = (0, Vec::new());
    for (file, text) in texts {
        for mut manifest in documents(&text).into_iter().filter(|document| document["apiVersion"].is_string()) {
            manifest["metadata"]["namespace"] = json!(ns.name());
            match ns.try_apply(&manifest).await {
                Ok(_) => accepted += 1,
                Err(error) => refused.push(format!("{}: {error}", file.display())),
            }
            ns.delete(manifest["kind"].text(), manifest.name()).await;
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
    assert!(accepted >= 3);
}

#[test]
fn links_between_pages_lead_somewhere() {
    let mut broken = Vec::new();
    for (file, page) in pages() {
        for target in page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            if !target.contains("://") && !file.parent().unwrap().join(target).exists() {
                broken.push(format!("{}: {target}", file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
