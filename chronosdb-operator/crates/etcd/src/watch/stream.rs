//! A watch of all keys that is decoded while it arrives, one transaction at a time.
//!
//! A member answers a watch that is behind with up to 1,000 revisions in one message, and gRPC libraries hold a whole
//! message in memory. etcd can split it into fragments, but takes quadratic time for that: minutes for one large delete.

use std::{convert::Infallible, io};

use anyhow::{Context, Result, bail, ensure};
use bytes::{BufMut, Bytes};
use futures::{StreamExt, stream, stream::BoxStream};
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;
use tonic::{Status, body::Body};
use tower::ServiceExt;

use crate::{
    change::{Change, Operation},
    cluster::{OTHER_HISTORY, SourceMember},
    connection::plain,
    ids::ClusterId,
};

/// The tag of `WatchResponse.events`. It is the highest, so the events come last.
const EVENTS: u64 = 11;
/// Memory for a field is taken in steps of this size as its bytes arrive, since its length may be wrong.
const STEP_BYTES: u64 = 1 << 20;

#[derive(Message)]
struct WatchRequest {
    #[prost(message, tag = "1")]
    create: Option<Create>,
}

#[derive(Message)]
struct Create {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    start_revision: i64,
    #[prost(bool, tag = "6")]
    prev_kv: bool,
}

/// A `WatchResponse` without its events.
#[derive(Message)]
struct Head {
    #[prost(message, tag = "1")]
    header: Option<Header>,
    #[prost(bool, tag = "4")]
    canceled: bool,
    #[prost(int64, tag = "5")]
    compact_revision: i64,
    #[prost(string, tag = "6")]
    cancel_reason: String,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "1")]
    cluster_id: u64,
}

#[derive(Message)]
struct Event {
    #[prost(bool, tag = "1")]
    is_delete: bool,
    #[prost(message, required, tag = "2")]
    pair: Pair,
    #[prost(message, tag = "3")]
    previous: Option<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(int64, tag = "3")]
    mod_revision: i64,
    #[prost(bytes, tag = "5")]
    value: Vec<u8>,
    #[prost(int64, tag = "6")]
    lease: i64,
}

pub(crate) enum Watched {
    /// A whole transaction. Its times and the TTLs of its leases are not set, but for `seen`.
    Change(Change),
    /// The watch has ended, since the revisions before this one are gone.
    Compacted(i64),
}

pub(crate) struct Watch {
    body: StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>,
    cluster_id: ClusterId,
    /// The bytes of the present message that have not been read.
    left: u64,
    /// When that message began to arrive.
    seen: i64,
    head: Head,
    /// The transaction that the message's next event may still belong to.
    open: Option<Change>,
}

impl Watch {
    /// With `with_leases`, a delete names the lease that its key had.
    pub(crate) async fn open(member: &SourceMember, start_revision: i64, with_leases: bool) -> Result<Self> {
        let create = Create { key: vec![0], range_end: vec![0], start_revision, prev_kv: with_leases };
        let (request, mut message) = (WatchRequest { create: Some(create) }, vec![0]);
        message.put_u32(request.encoded_len().try_into()?);
        request.encode(&mut message)?;
        let frames = stream::iter([Ok::<_, Infallible>(hyper::body::Frame::data(Bytes::from(message)))]);
        let mut request = http::Request::post("/etcdserverpb.Watch/Watch")
            .header("te", "trailers")
            .header("content-type", "application/grpc")
            .body(Body::new(StreamBody::new(frames.chain(stream::pending()))))?;
        request.headers_mut().extend(member.connection.metadata().await.map_err(plain)?.into_headers());
        let response = member.connection.channel.clone().oneshot(request).await;
        let (parts, body) = response.map_err(anyhow::Error::from_boxed)?.into_parts();
        if let Some(refusal) = Status::from_header_map(&parts.headers) {
            bail!("the member refused the watch: {}", refusal.message());
        }
        let pieces = body.into_stream().map(|frame| {
            frame.map_err(|status| plain(status.into())).map_err(io::Error::other)?.into_data().map_err(|trailers| {
                let status = trailers.trailers_ref().and_then(Status::from_header_map);
                io::Error::other(status.as_ref().map_or("it was closed", Status::message))
            })
        });
        Ok(Self::reading(pieces.boxed(), member.cluster_id))
    }

    fn reading(pieces: BoxStream<'static, io::Result<Bytes>>, cluster_id: ClusterId) -> Self {
        Self { body: StreamReader::new(pieces), cluster_id, left: 0, seen: 0, head: Head::default(), open: None }
    }

    /// The watch cannot be used again after an error, or after this future was dropped.
    pub(crate) async fn next(&mut self) -> Result<Watched> {
        loop {
            if self.left > 0 {
                match self.read_field().await.context("the watch broke")? {
                    Some(whole) => return Ok(Watched::Change(whole)),
                    None => continue,
                }
            }
            // etcd never spreads a transaction over two messages.
            if let Some(whole) = self.open.take() {
                return Ok(Watched::Change(whole));
            }
            match std::mem::take(&mut self.head) {
                Head { compact_revision: revision @ 1.., .. } => return Ok(Watched::Compacted(revision)),
                Head { canceled: true, cancel_reason, .. } => bail!("the member cancelled the watch: {cancel_reason}"),
                _ => {}
            }
            let mut prefix = [0; 5];
            self.body.read_exact(&mut prefix).await.context("the member closed the watch")?;
            let [is_compressed, length @ ..] = prefix;
            ensure!(is_compressed == 0, "the member's answer is not a gRPC message");
            (self.left, self.seen) = (u32::from_be_bytes(length).into(), chrono::Utc::now().timestamp_micros());
        }
    }

    /// Returns the transaction that this field shows to be whole, by beginning the next.
    async fn read_field(&mut self) -> Result<Option<Change>> {
        let mut field = Vec::new();
        let (key, number) = (self.read_varint(&mut field).await?, self.read_varint(&mut field).await?);
        let start = field.len();
        match key & 7 {
            0 => {}
            2 => self.read_bytes(&mut field, number).await?,
            _ => bail!("its answer has a field of an unknown type"),
        }
        if key >> 3 != EVENTS {
            return Ok(self.head.merge(field.as_slice()).map(|()| None)?);
        }
        ensure!(self.head.header.as_ref().is_some_and(|it| it.cluster_id == self.cluster_id.0), OTHER_HISTORY);
        let Event { is_delete, pair, previous } = Event::decode(field.get(start..).unwrap_or_default())?;
        let lease = previous.filter(|_| is_delete).map_or(pair.lease, |previous| previous.lease);
        let operation = Operation { key: pair.key, value: (!is_delete).then_some(pair.value), lease, lease_ttl: 0 };
        let (revision, seen) = (pair.mod_revision, self.seen);
        let whole = self.open.take_if(|open| open.revision != revision);
        self.open.get_or_insert_with(|| Change { revision, seen, ..Change::default() }).operations.push(operation);
        Ok(whole)
    }

    async fn read_varint(&mut self, field: &mut Vec<u8>) -> Result<u64> {
        let start = field.len();
        while field.len() == start || (field.last() >= Some(&0x80) && field.len() < start + 10) {
            self.read_bytes(field, 1).await?;
        }
        Ok(prost::encoding::decode_varint(&mut field.get(start..).unwrap_or_default())?)
    }

    async fn read_bytes(&mut self, field: &mut Vec<u8>, mut count: u64) -> Result<()> {
        self.left = self.left.checked_sub(count).context("a field is longer than its message")?;
        while count > 0 {
            let (start, step) = (field.len(), count.min(STEP_BYTES));
            field.resize(start + usize::try_from(step)?, 0);
            self.body.read_exact(field.get_mut(start..).unwrap_or_default()).await?;
            count -= step;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One message with a put for each revision.
    pub(super) fn message(cluster_id: u64, revisions: &[i64]) -> Vec<u8> {
        let mut body = Head { header: Some(Header { cluster_id }), ..Head::default() }.encode_to_vec();
        for &mod_revision in revisions {
            let pair = Pair { key: b"k".into(), mod_revision, value: vec![7; 300], lease: 0 };
            prost::encoding::message::encode(EVENTS as u32, &Event { pair, ..Event::default() }, &mut body);
        }
        [&[0], &(body.len() as u32).to_be_bytes()[..], &body].concat()
    }

    /// The revision and size of each transaction that is delivered before the stream ends.
    pub(super) async fn delivered(bytes: &[u8]) -> Vec<(i64, usize)> {
        let pieces: Vec<_> = bytes.chunks(7).map(|piece| Ok(Bytes::copy_from_slice(piece))).collect();
        let (mut watch, mut all) = (Watch::reading(stream::iter(pieces).boxed(), ClusterId(9)), Vec::new());
        while let Ok(Watched::Change(change)) = watch.next().await {
            all.push((change.revision, change.operations.len()));
        }
        all
    }

    #[tokio::test]
    async fn a_stream_that_breaks_anywhere_delivers_only_whole_transactions() {
        let bytes = [message(9, &[]), message(9, &[2, 3, 3, 3, 4, 4]), message(9, &[5, 5])].concat();
        let all = [(2, 1), (3, 3), (4, 2), (5, 2)];
        assert_eq!(delivered(&bytes).await, all);
        for end in 0..bytes.len() {
            let some = delivered(&bytes[..end]).await;
            assert!(all[..3].starts_with(&some), "{some:?} from {end} bytes");
        }
    }

    #[tokio::test]
    async fn nothing_of_another_cluster_is_delivered() {
        assert_eq!(delivered(&[message(9, &[2]), message(8, &[3, 4])].concat()).await, [(2, 1)]);
    }

    #[tokio::test]
    async fn a_field_takes_memory_only_as_it_arrives() {
        let sent: Vec<u8> = (0..=250).cycle().take(STEP_BYTES as usize + 9).collect();
        let read = async |claimed| {
            let pieces = stream::iter([Ok(Bytes::from(sent.clone()))]).boxed();
            let (mut watch, mut field) = (Watch { left: claimed, ..Watch::reading(pieces, ClusterId(9)) }, Vec::new());
            (watch.read_bytes(&mut field, claimed).await.is_ok(), field)
        };
        assert!(read(sent.len() as u64).await == (true, sent.clone()));
        let (is_whole, field) = read(64 << 20).await;
        assert!(!is_whole && field.capacity() <= 4 << 20, "{} bytes", field.capacity());
    }
}

#[cfg(test)]
mod fuzz {
    use super::tests::{delivered, message};

    #[test]
    fn streams() {
        let sample = [message(9, &[]), message(9, &[2, 3, 3]), message(9, &[4])].concat();
        // The first length is that of the largest message, so that only a field's own length needs to be wrong.
        let endless = [&[0, 0xff, 0xff, 0xff, 0xff], &message(9, &[2, 3])[5..]].concat();
        fuzzing::Fuzz::binary([sample, endless])
            .mebibytes(4)
            .run(|bytes| futures::executor::block_on(delivered(bytes)).first().map(drop));
    }
}
