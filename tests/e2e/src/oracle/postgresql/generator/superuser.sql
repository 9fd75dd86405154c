-- What takes a superuser, and what an import refuses. features.rs explains the format.

-- feature: index on a function that calls another without its schema (always)
-- From version 17 on, index builds, ANALYZE and amcheck run with an empty search_path, in which this function fails.
-- So the table is empty when its index is built, and pg_restore cannot load it.
create function inner_key(integer) returns integer language plpgsql immutable as 'begin return $1 % 10; end';
create function outer_key(integer) returns integer language plpgsql immutable as 'begin return inner_key($1); end';
create table keyed (id integer);
create index keyed_outer on keyed (outer_key(id));
comment on index keyed_outer is 'probe: outer_key(id) = 3';
insert into keyed select generate_series(1, 100);
-- then
delete from keyed where id % 3 = 0;

-- feature: event triggers
create function on_ddl() returns event_trigger language plpgsql as 'begin null; end';
create event trigger "ddl $SEED" on <<ddl_command_end | sql_drop>> when tag in ('DROP TABLE') execute function on_ddl();
-- then
alter event trigger "ddl $SEED" <<disable | enable always>>;

-- feature: foreign data
-- The wrapper has no handler, so nothing connects anywhere.
create foreign data wrapper wrapper_$SEED options (mode 'none');
create server server_$SEED <<version '1' | type 'none'>> foreign data wrapper wrapper_$SEED options (place 'nowhere');
create user mapping for <<oracle_reader | public>> server server_$SEED options (name 'someone');
create foreign table remote (id integer options (column_name 'key')) server server_$SEED;
-- then
alter server server_$SEED options (set place 'elsewhere');

-- feature: bloom index
create extension if not exists bloom schema public;
create table flags as select n % 9 as a, n % 31 as b from generate_series(1, 900) as n;
create index flags_bloom on flags using bloom (a, b) with (length = <<32 | 80>>);
comment on index flags_bloom is 'probe: a = 3 and b = 3';
-- then
delete from flags where b % 2 = 0;
vacuum flags;
insert into flags values (3, 3);

-- feature: operator classes and access methods
create function compare_backwards(integer, integer) returns integer language sql immutable strict return btint4cmp($2, $1);
create operator class backwards for type integer using btree as
    operator 1 >, operator 2 >=, operator 3 =, operator 4 <=, operator 5 <, function 1 compare_backwards(integer, integer);
create access method heap_$SEED type table handler heap_tableam_handler;
create table reversed <<using heap_$SEED | >> as select generate_series(1, 500) as id;
create index reversed_id on reversed (id backwards);
comment on index reversed_id is 'probe: id > 450';
-- then
alter table reversed set access method <<heap | heap_$SEED>>;

-- feature: base types, languages and conversions
create type opaque;
create function opaque_in(cstring) returns opaque language internal immutable strict as 'int4in';
create function opaque_out(opaque) returns cstring language internal immutable strict as 'int4out';
create type opaque (input = opaque_in, output = opaque_out, like = integer);
create table opaques (value opaque, relation regclass, type regtype, role regrole);
insert into opaques values ('17', 'opaques', 'opaque', 'oracle_reader');
create function handle() returns language_handler language c as 'plpgsql', 'plpgsql_call_handler';
create language language_$SEED handler handle;
create conversion latin for 'LATIN1' to 'UTF8' from iso8859_1_to_utf8;

-- feature: rewritten catalogs
-- These catalogs' files are found through pg_filenode.map, which has WAL records of its own.
vacuum full <<pg_class | pg_database | pg_authid | pg_shdepend>>;
-- then
reindex table <<pg_class | pg_type | pg_db_role_setting>>;

-- feature: other WAL records
select pg_logical_emit_message(<<true | false>>, 'oracle', 'seed $SEED');
select pg_create_restore_point('seed $SEED');
-- then
<<checkpoint | select pg_switch_wal()>>;
