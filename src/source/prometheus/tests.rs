//! Faults that a healthy Prometheus won't produce. The real one is used in `tests/cluster`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use serde_json::json;

use super::client::Lane;
use super::*;
use crate::history::{Load, Span};

type Answer = fn(usize, RangeInclusive<i64>) -> Response;
type Asked = Arc<Mutex<Vec<RangeInclusive<i64>>>>;

struct Source(Feed, Arc<Client>);

fn room(values: usize) -> Result<(), String> {
    if values <= 1_000 { Ok(()) } else { Err("no room".into()) }
}

impl Source {
    async fn catch_up(&mut self, now: Timestamp) -> Result<(), Error> {
        self.0.catch_up(&self.1, now, &mut room).await
    }

    async fn backfill(&mut self) -> Result<(), Error> {
        self.0.backfill(&self.1, &mut room).await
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
    (Source(Feed::new(selection, minutes(1), minutes(1_000), minutes(0)), client), asked)
}

/// Each minute's value is its number, but every tenth is NaN.
fn healthy(_: usize, minutes: RangeInclusive<i64>) -> Response {
    let point = |minute: i64| json!([minute * 60, if minute % 10 == 5 { "NaN".into() } else { minute.to_string() }]);
    let result = json!([{"metric": {"vm": "a"}, "values": minutes.map(point).collect::<Vec<_>>()}]);
    json!({"status": "success", "data": {"resultType": "matrix", "result": result}}).to_string().into_response()
}

async fn read(feed: &mut Source, minute: i64) -> Result<(), Error> {
    feed.catch_up(Timestamp::from_second(minute * 60 + 17).unwrap()).await?;
    while feed.0.can_backfill() {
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
    assert_eq!(asked[parts + 1..].iter().cloned().flatten().count(), 701);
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
    while feed.0.can_backfill() {
        feed.backfill().await.unwrap();
    }
    assert!(feed.0.reading().unread[0].contains("no label vm"));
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
async fn a_server_gets_four_queries_at_once_whoever_asks_and_slow_ones_leave_a_place() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, clients) = (format!("http://{}", listener.local_addr().unwrap()).parse().unwrap(), Clients::default());
    let mut unanswered = Vec::new();
    for (lane, in_flight) in [(Lane::Slow, 3), (Lane::Quick, 4)] {
        for tenant in 0..10 {
            let headers = [("X-Scope-OrgID".into(), tenant.to_string())].into();
            let client = clients.client(&url, &Credentials { headers, ..Credentials::default() }).unwrap();
            let grid = crate::history::Grid::aligned(Span::from_minutes(1));
            tokio::spawn(async move { client.query_range("load", "load", grid, 0..1, lane).await.map(drop) });
        }
        while let Ok(connection) = tokio::time::timeout(std::time::Duration::from_secs(2), listener.accept()).await {
            unanswered.push(connection);
        }
        assert_eq!(unanswered.len(), in_flight);
    }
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

/// The minutes that the history lacks, beside every tenth.
async fn lacking(feed: &mut Source, minute: i64) -> Result<Vec<i64>, Error> {
    feed.catch_up(at(minute)).await?;
    while feed.0.can_backfill() {
        feed.backfill().await?;
    }
    let series = &feed.0.reading().history.vms["a"][0];
    Ok((minute - 999..=minute).filter(|&minute| minute % 10 != 5 && series.get(minute).is_none()).collect())
}

#[tokio::test]
async fn a_step_on_which_a_join_fails_costs_only_that_step() {
    const JOIN: &str = r#"{"errorType": "execution", "error": "found duplicate series for the match group"}"#;
    let (mut feed, asked) = feed(|number, minutes| match minutes.contains(&4_500) || minutes.contains(&5_001) {
        true => (StatusCode::UNPROCESSABLE_ENTITY, JOIN).into_response(),
        false => healthy(number, minutes),
    })
    .await;
    assert_eq!(lacking(&mut feed, 5_000).await.unwrap(), [4_500]);
    assert!(lacking(&mut feed, 5_001).await.unwrap_err().to_string().contains("aggregate them first"));
    assert_eq!(lacking(&mut feed, 5_002).await.unwrap(), [4_500, 5_001]);
    assert!(feed.0.reading().unread.len() == 1 && asked.lock().unwrap().len() < 80);
}

#[tokio::test]
async fn after_an_outage_the_newest_steps_come_first_and_a_query_that_times_out_is_split() {
    let (mut feed, _) = feed(|number, minutes| match *minutes.end() > 5_000 && minutes.clone().count() > 30 {
        true => StatusCode::GATEWAY_TIMEOUT.into_response(),
        false => healthy(number, minutes),
    })
    .await;
    read(&mut feed, 5_000).await.unwrap();
    feed.catch_up(at(5_400)).await.unwrap();
    assert_eq!((feed.0.reading().history.origin(), feed.0.missing().start), (Some(5_400), 4_999));
    feed.backfill().await.unwrap();
    read(&mut feed, 5_600).await.unwrap();
}

#[tokio::test]
async fn an_old_range_that_keeps_failing_is_left_out_for_a_while() {
    static MENDED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    let (mut feed, _) = feed(|number, minutes| match minutes.contains(&4_200) && !MENDED.load(SeqCst) {
        true => r#"{"data": {"result": []}, "warnings": ["a block is broken"]}"#.into_response(),
        false => healthy(number, minutes),
    })
    .await;
    for minute in 5_000..5_010 {
        assert!(lacking(&mut feed, minute).await.is_err());
    }
    assert!(lacking(&mut feed, 5_010).await.unwrap().contains(&4_200));
    assert!(lacking(&mut feed, 5_090).await.unwrap().contains(&4_200) && feed.0.expected_size() > 990);
    assert!(feed.0.reading().unread[0].contains("may lack data"));
    MENDED.store(true, SeqCst);
    read(&mut feed, 5_170).await.unwrap();
    assert!(feed.0.reading().unread.is_empty());
}

#[tokio::test]
async fn room_is_asked_for_before_a_long_gap_takes_it_and_a_history_can_give_some_back() {
    let (mut sparse, _) = feed(|number, minutes| {
        let kept = if number == 1 { minutes } else { *minutes.start()..=*minutes.start() };
        healthy(number, kept)
    })
    .await;
    sparse.catch_up(at(5_000)).await.unwrap();
    let refused = sparse.0.backfill(&sparse.1, &mut |values| Err(format!("{values} values"))).await;
    assert_eq!((refused.unwrap_err().to_string().as_str(), sparse.0.reading().history.size()), ("624 values", 48));

    let (mut whole, _) = feed(healthy).await;
    read(&mut whole, 5_000).await.unwrap();
    assert!(whole.0.shorten() && whole.0.missing().is_empty());
    whole.catch_up(at(5_001)).await.unwrap();
    assert_eq!(whole.0.reading().history.ticks(), Some(4_102..5_002));
    assert!(whole.0.reading().unread[0].contains("only 15h"));
    whole.0.lengthen(&mut |_| Ok(()));
    read(&mut whole, 5_002).await.unwrap();
    assert!(whole.0.reading().unread.is_empty());
}

#[tokio::test]
async fn after_an_outage_longer_than_the_history_all_of_it_is_expected_and_read() {
    let (mut feed, _) = feed(healthy).await;
    read(&mut feed, 5_000).await.unwrap();
    feed.catch_up(at(9_001)).await.unwrap();
    assert_eq!(feed.0.expected_size(), 1_000);
    read(&mut feed, 9_002).await.unwrap();
}
