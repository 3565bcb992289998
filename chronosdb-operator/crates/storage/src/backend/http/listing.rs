//! Takes out of a listing the objects whose names object_store cannot represent, such as `backups//notes`. It would fail
//! the whole listing over one of them, and no such name is ours.

use http::{Method, Request};
use object_store::path::Path;

use super::xml::element;

/// The entries of S3's and of Azure's listings, each with the element that holds its name.
const ENTRIES: [(&str, &str); 4] =
    [("Contents", "Key"), ("CommonPrefixes", "Prefix"), ("Blob", "Name"), ("BlobPrefix", "Name")];

pub(super) fn is_listing<B>(request: &Request<B>) -> bool {
    let mut pairs = request.uri().query().unwrap_or_default().split('&');
    request.method() == Method::GET && pairs.any(|pair| pair == "list-type=2" || pair == "comp=list")
}

pub(super) fn without_odd_names(xml: &str) -> String {
    ENTRIES.into_iter().fold(xml.into(), |xml, (entry, name)| {
        let (open, close) = (format!("<{entry}>"), format!("</{entry}>"));
        let keep = |part: &str| match part.split_once(&open) {
            Some((before, inside)) if !element(inside, name).is_some_and(is_usable) => before.to_owned(),
            _ => part.to_owned(),
        };
        xml.split_inclusive(&close).map(keep).collect()
    })
}

fn is_usable(name: &str) -> bool {
    let is_control = |reference: &str| {
        let number = reference.split(';').next().unwrap_or_default();
        let code = number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u8::from_str_radix(hex, 16));
        code.is_ok_and(|code| code.is_ascii_control())
    };
    Path::parse(name).is_ok() && !name.split("&#").skip(1).any(is_control)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_entries_that_would_fail_the_listing_are_taken_out() {
        let listing = |names: &[&str]| {
            let entries: String = names.iter().map(|name| format!("<Contents><Key>{name}</Key></Contents>")).collect();
            format!("<List><Prefix>a/</Prefix>{entries}<Next>n</Next></List>")
        };
        let all = listing(&["a//b", "a/it&#39;s", "a/&#x1;", "a/../b", "a/b", "a/&#10;"]);
        assert_eq!(without_odd_names(&all), listing(&["a/it&#39;s", "a/b"]));
    }
}

#[cfg(test)]
mod fuzz {
    use super::*;

    #[test]
    fn listings() {
        let samples = [
            "<R><Contents><Key>a/b</Key></Contents><Contents><Key>a//&#x1;</Key></Contents></R>",
            "<R><Blob><Name>a/&#38;</Name></Blob><BlobPrefix><Name>a/c/</Name></BlobPrefix></R>",
        ];
        fuzzing::Fuzz::text(samples).run_on_text(|xml| {
            // Whatever else the answer holds, the entries of ours before it stay.
            let ours = "<Contents><Key>shop/orders</Key></Contents><Blob><Name>shop/orders</Name></Blob>";
            let kept = without_odd_names(&format!("{ours}{xml}"));
            (!kept.strip_prefix(ours).unwrap().is_empty()).then_some(())
        });
    }
}
