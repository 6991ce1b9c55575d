//! Faults that a healthy Prometheus won't produce. The real one is used in `tests/cluster`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde_json::json;

use super::*;
use crate::history::{Load, Span};

type Answer = fn(usize, RangeInclusive<i64>) -> Response;
type Asked = Arc<Mutex<Vec<RangeInclusive<i64>>>>;

/// A feed of 1,000 one-minute steps, from a server that answers by the request's number and minutes.
async fn feed(answer: Answer) -> (Feed, Asked) {
    feed_of("load", answer).await
}

async fn feed_of(load: &str, answer: Answer) -> (Feed, Asked) {
    let asked = Asked::default();
    let log = asked.clone();
    let handler = async move |body: String| {
        let form: HashMap<_, _> = url::form_urlencoded::parse(body.as_bytes()).collect();
        let [start, end] = ["start", "end"].map(|field| form[field].parse::<i64>().unwrap());
        assert_eq!((start % 60, end % 60), (0, 0));
        let mut log = log.lock().unwrap();
        log.push(start / 60..=end / 60);
        answer(log.len(), start / 60..=end / 60)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://user:secret@{}/prefix/", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(
        axum::serve(listener, Router::new().route("/prefix/api/v1/query_range", axum::routing::post(handler)))
            .into_future(),
    );
    let query = LoadQuery { load: Load::named(load), promql: "load".into(), vm_label: "vm".into(), preset: false };
    let (client, selection) =
        (Client::new(Client::http().unwrap(), url), Selection { queries: vec![query], ..Selection::default() });
    let minutes = Span::from_minutes;
    (Feed::new(client, selection, minutes(1), minutes(1_000), minutes(0), 1_000), asked)
}

/// Each minute's value is its number, but every tenth is NaN.
fn healthy(_: usize, minutes: RangeInclusive<i64>) -> Response {
    let point = |minute: i64| json!([minute * 60, if minute % 10 == 5 { "NaN".into() } else { minute.to_string() }]);
    let result = json!([{"metric": {"vm": "a"}, "values": minutes.map(point).collect::<Vec<_>>()}]);
    json!({"status": "success", "data": {"resultType": "matrix", "result": result}}).to_string().into_response()
}

async fn read(feed: &mut Feed, minute: i64) -> Result<(), Error> {
    feed.catch_up(Timestamp::from_second(minute * 60 + 17).unwrap()).await?;
    while !feed.missing().is_empty() {
        feed.backfill().await?;
    }
    let expected = (minute - 999..=minute).filter(|minute| minute % 10 != 5).map(|minute| (minute, minute as f32));
    assert!(feed.reading().history.vms["a"][0].samples().eq(expected));
    Ok(())
}

#[tokio::test]
async fn the_newest_steps_come_first_and_later_only_new_ones() {
    let (mut feed, asked) = feed(healthy).await;
    for minute in [5_000, 5_001, 5_700] {
        read(&mut feed, minute).await.unwrap();
    }
    assert_eq!(*asked.lock().unwrap(), [4_425..=5_000, 4_001..=4_424, 4_999..=5_001, 5_125..=5_700, 4_701..=5_124]);
}

#[tokio::test]
async fn a_passing_fault_is_retried_and_a_heavy_query_is_split() {
    let (mut feed, asked) = feed(|number, minutes| match number {
        1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        2 => StatusCode::BAD_GATEWAY.into_response(),
        _ if minutes.clone().count() > 200 => {
            let body =
                json!({"errorType": "execution", "error": "query processing would load too many samples into memory"});
            (StatusCode::UNPROCESSABLE_ENTITY, body.to_string()).into_response()
        }
        _ => healthy(number, minutes),
    })
    .await;
    read(&mut feed, 5_000).await.unwrap();
    assert_eq!(asked.lock().unwrap().len(), 2 + 2 + 1_000_usize.div_ceil(144));
}

#[tokio::test]
async fn a_bad_answer_is_an_error_that_shows_neither_its_body_nor_a_credential() {
    let cases: [(Answer, &str, usize); 7] = [
        (|_, _| (StatusCode::SERVICE_UNAVAILABLE, "secret").into_response(), "answered 503", 4),
        (|_, _| (StatusCode::UNAUTHORIZED, "secret").into_response(), "answered 401", 1),
        (|_, _| Redirect::temporary("/prefix/api/v1/query_range").into_response(), "answered 307", 1),
        (|_, _| r#"{"data": {"result": [{"metric": {"vm": "a"}, "values": [[60, "1"#.into_response(), "cut off", 1),
        (|_, _| r#"{"data": "secret"}"#.into_response(), "unexpected text", 1),
        (
            |_, _| r#"{"data": {"result": []}, "warnings": ["secret store is down"]}"#.into_response(),
            "may lack data",
            1,
        ),
        (|_, _| r#"{"data": {"result": []}, "isPartial": true}"#.into_response(), "may lack data", 1),
    ];
    for (answer, words, requests) in cases {
        let (mut feed, asked) = feed(answer).await;
        let message = read(&mut feed, 5_000).await.unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("secret"), "{message}");
        assert_eq!((asked.lock().unwrap().len(), feed.reading().history.vms.len()), (requests, 0), "{message}");
    }
}

fn constant(minutes: RangeInclusive<i64>, labels: serde_json::Value, value: &str) -> Response {
    let values: Vec<_> = minutes.map(|minute| json!([minute * 60, value])).collect();
    json!({"data": {"result": [{"metric": labels, "values": values}]}}).to_string().into_response()
}

fn at(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

#[tokio::test]
async fn samples_that_a_backlog_held_are_read_when_they_arrive() {
    let (mut feed, _) = feed(|number, minutes| match number {
        3 | 4 => healthy(number, *minutes.start()..=5_000),
        _ => healthy(number, minutes),
    })
    .await;
    read(&mut feed, 5_000).await.unwrap();
    feed.catch_up(at(5_010)).await.unwrap();
    feed.catch_up(at(5_020)).await.unwrap();
    read(&mut feed, 5_021).await.unwrap();
}

#[tokio::test]
async fn an_old_range_that_the_query_fails_on_is_left_out_and_reported() {
    let (mut feed, _) =
        feed(|number, minutes| if number == 1 { healthy(number, minutes) } else { constant(minutes, json!({}), "1") })
            .await;
    feed.catch_up(at(5_000)).await.unwrap();
    feed.backfill().await.unwrap();
    assert!(feed.missing().is_empty() && feed.reading().unread.as_ref().unwrap().1.contains("no label vm"));
    assert_eq!(feed.reading().history.ticks(), Some(4_426..5_001));
}

#[tokio::test]
async fn percentages_are_not_taken_for_ratios_when_the_vm_goes_idle() {
    let percent = |number, minutes| constant(minutes, json!({"vm": "a"}), if number == 1 { "45" } else { "0.9" });
    let (mut feed, _) = feed_of("cpu", percent).await;
    for minute in [5_000, 5_001] {
        feed.catch_up(at(minute)).await.unwrap();
        assert!(feed.reading().history.vms.is_empty());
        assert_eq!(
            feed.reading().faults.keys().map(|fault| fault.flaw).collect::<Vec<_>>(),
            [crate::source::Flaw::WrongUnit]
        );
    }
}
