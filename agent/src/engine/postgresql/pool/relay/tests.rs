use shoal_api::PoolMode;
use tokio_util::bytes::BytesMut;

use super::{
    RESET_QUERY,
    session::{Close, Session},
    wire::{self, Frames, Piece},
};

type Message<'a> = (u8, &'a [u8]);

const IDLE: Message = (b'Z', b"I");

fn pieces(buffer: &mut BytesMut) -> Vec<Piece> {
    let mut frames = Frames::default();
    frames.buffer = buffer.split();
    std::iter::from_fn(|| frames.next_piece().unwrap()).collect()
}

fn framed(messages: &[Message]) -> Vec<Piece> {
    let mut buffer = BytesMut::new();
    messages.iter().for_each(|(tag, body)| wire::put(&mut buffer, *tag, &[body]));
    pieces(&mut buffer)
}

/// The messages that were queued, each as its type and its body.
fn drain(buffer: &mut BytesMut) -> Vec<String> {
    let show = |piece: &Piece| format!("{}:{}", piece.tag as char, String::from_utf8_lossy(piece.body()));
    pieces(buffer).iter().map(show).collect()
}

impl Session {
    /// Returns what the server is sent.
    fn ask(&mut self, messages: &[Message]) -> Vec<String> {
        framed(messages).iter().for_each(|piece| self.request(piece).unwrap());
        drain(&mut self.to_server)
    }

    fn query(&mut self, sql: &str) -> Vec<String> {
        self.ask(&[(b'Q', format!("{sql}\0").as_bytes())])
    }

    fn try_answer(&mut self, messages: &[Message]) -> Result<(), Close> {
        framed(messages).iter().try_for_each(|piece| self.respond(piece, PoolMode::Transaction))
    }

    /// Returns what PgBouncer is sent.
    fn answer(&mut self, messages: &[Message]) -> Vec<String> {
        self.try_answer(messages).unwrap();
        drain(&mut self.to_pooler)
    }
}

/// The inspection's row for `a.b = 'x'`.
const SETTING: Message = (b'D', b"\0\x02\0\0\0\x06612e62\0\0\0\x0278");

#[test]
fn an_ordinary_transaction_costs_no_further_query() {
    let mut session = Session::default();
    assert_eq!(session.query("update t set n = 1"), ["Q:update t set n = 1\0"]);
    assert_eq!(session.answer(&[(b'C', b"UPDATE 1\0"), IDLE]), ["C:UPDATE 1\0", "Z:I"]);
    assert!(session.to_server.is_empty());
}

#[test]
fn a_setting_leaves_the_connection_with_its_client_and_returns_with_it() {
    let mut session = Session::default();
    session.query("set a.b = 'x'");
    assert_eq!(session.answer(&[(b'C', b"SET\0"), IDLE]), ["C:SET\0"]);
    assert!(drain(&mut session.to_server)[0].contains("pg_settings") && !session.accepts_requests());
    assert_eq!(session.answer(&[SETTING, (b'C', b"SELECT 1\0"), IDLE]), ["S:shoal.state_0\0a.b=x&\0", "Z:I"]);

    assert_eq!(session.query(RESET_QUERY), [format!("Q:{RESET_QUERY}\0")]);
    assert_eq!(session.answer(&[IDLE]), ["S:shoal.state_0\0\0", "Z:I"]);

    let restoring = &session.query("SET TimeZone='UTC';SET shoal.state_0='a.b=x&';")[0];
    assert!(
        restoring.starts_with("Q:SET TimeZone='UTC';select pg_catalog.set_config(") && restoring.contains("'612e62'")
    );
    assert_eq!(session.answer(&[IDLE]), ["S:shoal.state_0\0a.b=x&\0", "Z:I"]);
}

#[test]
fn a_carried_setting_that_a_function_changes_is_carried_on_with_its_new_value() {
    let mut session = Session::default();
    session.query("SET shoal.state_0='a.b=earlier&';");
    session.answer(&[IDLE]);
    session.query("select set_tenant('x')");
    session.answer(&[(b'C', b"SELECT 1\0"), IDLE]);
    assert!(drain(&mut session.to_server)[0].contains("'612e62'"));
    assert_eq!(session.answer(&[SETTING, (b'C', b"SELECT 1\0"), IDLE]), ["S:shoal.state_0\0a.b=x&\0", "Z:I"]);
}

#[test]
fn the_inspection_waits_for_the_end_of_a_pipeline_and_of_a_copy() {
    let statement = |parse| [(b'P', parse), (b'B', &b"\0\0\0\0\0\0\0\0"[..]), (b'E', b"\0\0\0\0\0"), (b'S', b"")];
    let mut session = Session::default();
    session.ask(&[statement(b"\0set a.b = 1\0\0\0"), statement(b"\0copy t from stdin\0\0\0")].concat());
    assert_eq!(session.answer(&[(b'C', b"SET\0"), IDLE, (b'G', b"")]), ["C:SET\0", "Z:I", "G:"]);
    assert_eq!(session.ask(&[(b'd', b"1"), (b'c', b""), (b'S', b"")]), ["d:1", "c:", "S:"]);
    assert_eq!(session.answer(&[(b'C', b"COPY 1\0"), IDLE]), ["C:COPY 1\0"]);
    assert!(drain(&mut session.to_server)[0].contains("pg_settings"));
}

#[test]
fn state_that_cannot_follow_ends_the_session_with_an_error() {
    let mut session = Session::default();
    session.query("listen news");
    session.answer(&[(b'C', b"LISTEN\0"), IDLE]);
    assert_eq!(session.try_answer(&[(b'D', b"\0\x01\0\0\0\x06LISTEN"), IDLE]), Err(Close));
    let said = drain(&mut session.to_pooler);
    assert!(said.len() == 1 && said[0].starts_with("E:SFATAL") && said[0].contains("cannot keep LISTEN"), "{said:?}");
}

#[test]
fn a_canceled_inspection_is_repeated_but_not_for_ever() {
    let (mut session, canceled) = (Session::default(), [(b'E', &b"C57014\0Mcanceled\0\0"[..]), IDLE]);
    session.query("set statement_timeout = 1");
    session.answer(&[(b'C', b"SET\0"), IDLE]);
    assert!(session.answer(&canceled).is_empty() && session.answer(&canceled).is_empty());
    assert_eq!((drain(&mut session.to_server).len(), session.try_answer(&canceled)), (3, Err(Close)));
}

#[test]
fn a_connection_that_a_reset_does_not_clean_is_never_used_again() {
    let mut failing = Session::default();
    failing.query(RESET_QUERY);
    assert_eq!(failing.try_answer(&[(b'E', b"C57014\0\0"), IDLE]), Err(Close));

    let mut tainted = Session::default();
    tainted.query("select dblink_connect('remote', '')");
    tainted.answer(&[IDLE]);
    assert_eq!(tainted.request(&framed(&[(b'Q', format!("{RESET_QUERY}\0").as_bytes())])[0]), Err(Close));
}

#[test]
fn an_unnamed_statement_waits_for_its_bind() {
    let mut session = Session::default();
    session.ask(&[(b'P', b"\0x\0\0\0"), (b'S', b"")]);
    assert_eq!(session.answer(&[(b'1', b""), IDLE]), ["1:", "S:shoal.state_0\0=%00x%00%00%00&\0", "Z:I"]);

    let mut other = Session::default();
    other.query("SET shoal.state_0='=%00x%00%00%00&';");
    assert!(other.answer(&[IDLE]).is_empty());
    assert_eq!(drain(&mut other.to_server), ["P:\0x\0\0\0", "S:"]);
    assert_eq!(other.answer(&[(b'1', b""), IDLE]).last().unwrap(), "Z:I");
}

#[test]
fn a_statement_is_inspected_for_when_it_runs_and_not_only_when_it_is_parsed() {
    let mut session = Session::default();
    session.ask(&[(b'P', b"s\0select set_config($1, 'x', false)\0\0\0"), (b'S', b"")]);
    session.answer(&[(b'1', b""), IDLE, (b'C', b"SELECT 0\0"), IDLE]);
    session.ask(&[(b'B', b"\0s\0\0\0\0\x01\0\0\0\x03a.b\0\0"), (b'E', b"\0\0\0\0\0"), (b'S', b"")]);
    assert_eq!(session.answer(&[(b'C', b"SELECT 1\0"), IDLE]), ["C:SELECT 1\0"]);
    assert!(drain(&mut session.to_server)[0].contains("'612e62'"));
}
