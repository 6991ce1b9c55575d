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

struct Source(Feed, Arc<Client>);

impl Source {
    async fn catch_up(&mut self, now: Timestamp) -> Result<(), Error> {
        self.0.catch_up(&self.1, now).await
    }

    async fn backfill(&mut self) -> Result<(), Error> {
        self.0.backfill(&self.1).await
    }
}

/// A feed of 1,000 one-minute steps, from a server that answers by the request's number and minutes.
async fn feed(answer: Answer) -> (Source, Asked) {
    feed_of("load", answer).await
}

async fn feed_of(load: &str, answer: Answer) -> (Source, Asked) {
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
    let url: url::Url = format!("http://user:secret@{}/prefix/", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(
        axum::serve(listener, Router::new().route("/prefix/api/v1/query_range", axum::routing::post(handler)))
            .into_future(),
    );
    let query =
        LoadQuery { load: Load::named(load), promql: "load".into(), vm_labels: vec!["vm".into()], preset: false };
    let (client, selection) = (
        Clients::default().client(&url, &Credentials::default()).unwrap(),
        Selection { queries: vec![query], ..Selection::default() },
    );
    let minutes = Span::from_minutes;
    (Source(Feed::new(selection, minutes(1), minutes(1_000), minutes(0), 1_000), client), asked)
}

/// Each minute's value is its number, but every tenth is NaN.
fn healthy(_: usize, minutes: RangeInclusive<i64>) -> Response {
    let point = |minute: i64| json!([minute * 60, if minute % 10 == 5 { "NaN".into() } else { minute.to_string() }]);
    let result = json!([{"metric": {"vm": "a"}, "values": minutes.map(point).collect::<Vec<_>>()}]);
    json!({"status": "success", "data": {"resultType": "matrix", "result": result}}).to_string().into_response()
}

async fn read(feed: &mut Source, minute: i64) -> Result<(), Error> {
    feed.catch_up(Timestamp::from_second(minute * 60 + 17).unwrap()).await?;
    while !feed.0.missing().is_empty() {
        feed.backfill().await?;
    }
    let expected = (minute - 999..=minute).filter(|minute| minute % 10 != 5).map(|minute| (minute, minute as f32));
    assert!(feed.0.reading().history.vms["a"][0].samples().eq(expected));
    Ok(())
}

#[tokio::test]
async fn the_newest_steps_come_first_and_later_only_new_ones() {
    let (mut feed, asked) = feed(healthy).await;
    for minute in [5_000, 5_001, 5_700] {
        read(&mut feed, minute).await.unwrap();
    }
    let asked = asked.lock().unwrap();
    let parts = asked.iter().position(|minutes| *minutes == (4_999..=5_001)).unwrap();
    assert_eq!((&asked[0], asked[..parts].iter().cloned().flatten().count()), (&(4_953..=5_000), 1_000));
    assert_eq!(asked[parts + 1..].iter().cloned().flatten().count(), 1_000);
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
    let refused = asked.lock().unwrap().iter().filter(|&minutes| minutes.clone().count() > 200).count();
    assert!((1..=2).contains(&refused), "the size that passed is kept");
}

#[tokio::test]
async fn a_bad_answer_is_an_error_that_shows_neither_its_body_nor_a_credential() {
    let cases: [(Answer, &str, usize); 9] = [
        (
            |_, _| (StatusCode::BAD_REQUEST, r#"{"errorType": "bad_data", "error": "secret"}"#).into_response(),
            "run it there",
            1,
        ),
        (|_, _| (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]).into_response(), "answered 429", 1),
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
        assert_eq!((asked.lock().unwrap().len(), feed.0.reading().history.vms.len()), (requests, 0), "{message}");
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
        _ if [5_010, 5_020].contains(minutes.end()) => healthy(number, *minutes.start()..=5_000),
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
    while !feed.0.missing().is_empty() {
        feed.backfill().await.unwrap();
    }
    assert!(feed.0.reading().unread.as_ref().unwrap().1.contains("no label vm"));
    assert_eq!(feed.0.reading().history.ticks(), Some(4_953..5_001));
}

#[tokio::test]
async fn percentages_are_not_taken_for_ratios_when_the_vm_goes_idle() {
    let percent = |number, minutes| constant(minutes, json!({"vm": "a"}), if number == 1 { "45" } else { "0.9" });
    let (mut feed, _) = feed_of("cpu", percent).await;
    for minute in [5_000, 5_001] {
        feed.catch_up(at(minute)).await.unwrap();
        assert!(feed.0.reading().history.vms.is_empty());
        assert_eq!(
            feed.0.reading().faults.keys().map(|fault| fault.flaw).collect::<Vec<_>>(),
            [crate::source::Flaw::WrongUnit]
        );
    }
}

#[tokio::test]
async fn retry_after_is_waited_for() {
    let (mut feed, _) = feed(|number, minutes| match number {
        1 => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response(),
        _ => healthy(number, minutes),
    })
    .await;
    let start = std::time::Instant::now();
    read(&mut feed, 5_000).await.unwrap();
    assert!(start.elapsed().as_secs() >= 1);
}

#[tokio::test]
async fn an_endless_answer_is_cut_off() {
    let endless = |_, _| {
        let chunk = Ok::<_, String>(axum::body::Bytes::from(vec![b' '; 1 << 20]));
        axum::body::Body::from_stream(futures::stream::repeat(chunk)).into_response()
    };
    let (mut feed, _) = feed(endless).await;
    assert!(read(&mut feed, 5_000).await.unwrap_err().to_string().contains("over 64 MiB"));
}

#[tokio::test]
async fn a_server_gets_four_queries_at_once_whoever_asks() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, pool) = (format!("http://{}", listener.local_addr().unwrap()).parse().unwrap(), Clients::default());
    for tenant in 0..10 {
        let credentials =
            Credentials { headers: [("X-Scope-OrgID".into(), tenant.to_string())].into(), ..Credentials::default() };
        let (client, grid) =
            (pool.client(&url, &credentials).unwrap(), crate::history::Grid::aligned(Span::from_minutes(1)));
        tokio::spawn(async move { client.query_range("load", "load", grid, 0..1).await.map(drop) });
    }
    let mut unanswered = Vec::new();
    while let Ok(connection) = tokio::time::timeout(std::time::Duration::from_secs(2), listener.accept()).await {
        unanswered.push(connection);
    }
    assert_eq!(unanswered.len(), 4);
}

#[test]
fn unusable_credentials_are_named_and_not_shown() {
    let files = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), b"secret\nsecret".to_vec())).collect();
    for (keys, words) in [
        (&["token"][..], "must be one line"),
        (&["token", "username"], "keep one"),
        (&["password"], "no username"),
        (&["ca.crt"], "no PEM certificate"),
        (&["tls.crt"], "go together"),
        (&["tls.crt", "tls.key"], "must be PEM"),
    ] {
        let message = Credentials { files: files(keys), ..Credentials::default() }.http().unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("secret"), "{message}");
    }
    let other_host = Credentials { headers: [("Host".into(), "other.test".into())].into(), ..Credentials::default() };
    assert!(other_host.http().unwrap_err().to_string().contains("can't be set"));
}

#[tokio::test]
async fn an_old_range_whose_store_is_down_is_asked_for_again() {
    const DOWN: &str = r#"{"errorType": "execution", "error": "expanding series: proxy Series(): rpc error"}"#;
    let (mut feed, _) = feed(|number, minutes| match number {
        2 => (StatusCode::UNPROCESSABLE_ENTITY, DOWN).into_response(),
        _ => healthy(number, minutes),
    })
    .await;
    assert!(read(&mut feed, 5_000).await.is_err());
    read(&mut feed, 5_000).await.unwrap();
}

#[tokio::test]
async fn too_many_series_are_refused_before_they_are_decoded() {
    let flood = |_, _| {
        format!(r#"{{"data": {{"result": [{}"#, r#"{"metric": {"vm": "a"}, "values": []},"#.repeat(50_001))
            .into_response()
    };
    let (mut feed, asked) = feed(flood).await;
    assert!(read(&mut feed, 5_000).await.unwrap_err().to_string().contains("over 50000 series"));
    assert_eq!(asked.lock().unwrap().len(), 1);
}
