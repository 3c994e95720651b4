//! Restores the very records that `mcplint export` made a HAR file from.

use super::flow::{Flow, Step};
use super::model;
use super::parts::{bytes_of, listed_headers};
use crate::capture::har_extension::{RecordMeta, UNKNOWN_URL};
use crate::capture::record::{Event, Frame, MAX_FRAME_BYTES};
use crate::protocol::Side;

impl Flow {
    /// `None` if the entry has no `_mcplint` member, or was edited so that the member no longer fits.
    pub fn exact(index: u64, entry: &mut model::Entry) -> Option<Flow> {
        let mut record_metas = entry.record_metas.take()?;
        let (request, response) = (&entry.request, entry.response.as_ref()?);
        let bodies =
            [&request.post_data, &response.content].map(|body| body.clone().and_then(bytes_of).unwrap_or_default());
        let [mut sent, mut received] = bodies.each_ref().map(Vec::as_slice);
        for RecordMeta { record, length } in &mut record_metas {
            match &mut record.event {
                Event::Request(head) => {
                    head.method.clone_from(&request.method);
                    head.url = Some(request.url.lossy()).filter(|url| url != UNKNOWN_URL).unwrap_or_default();
                    head.headers = listed_headers(request.headers.as_deref()?);
                }
                Event::Response(head) => {
                    head.status = response.status?.try_into().ok()?;
                    head.headers = listed_headers(response.headers.as_deref()?);
                }
                Event::Frame(frame) => {
                    let body = if frame.from == Side::Client { &mut sent } else { &mut received };
                    let bytes = body.split_off(..length.filter(|length| *length <= 2 * MAX_FRAME_BYTES)?)?;
                    Frame { encoding: frame.encoding, text: frame.text, .. } =
                        Frame::new(frame.from, frame.kind, bytes.to_vec());
                }
                _ => {}
            }
        }
        let start = entry.started_date_time.as_microsecond();
        Flow::of_record_metas(index, start, record_metas).filter(|_| sent.is_empty() && received.is_empty())
    }

    /// The records' times count from `origin`.
    pub fn of_record_metas(index: u64, origin: i64, record_metas: Vec<RecordMeta>) -> Option<Flow> {
        let is_http = record_metas.first()?.record.exchange.is_some();
        let step = |RecordMeta { record, .. }| Step {
            at: Some(origin.saturating_add_unsigned(record.at.min(1 << 62))),
            event: record.event,
            correlations: Vec::new(),
            secrets: record.secrets,
            launch: record.launch,
        };
        let steps: std::collections::VecDeque<Step> = record_metas.into_iter().map(step).collect();
        let start = steps.front()?.at?;
        Some(Flow { index, start, end: start, is_exact: true, is_http, steps, ..Flow::default() })
    }
}
