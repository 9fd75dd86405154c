-- What an owner who is no superuser can make: tables, views, sequences and large objects. features.rs explains the format.

-- feature: sequences (always)
create sequence counter as <<smallint | integer | bigint>> increment <<1 | 7 | -3>> cache <<1 | 20>> <<cycle | >>;
create sequence never_used start 42;
create unlogged sequence unlogged_counter;
select nextval('counter'), nextval('unlogged_counter') from generate_series(1, <<1 | 33 | 100>>);
-- then
begin; select nextval('counter') from generate_series(1, 40); rollback;
-- then
<<alter sequence counter restart | select setval('counter', nextval('counter'), false) | alter sequence counter cache 5>>;
select nextval('counter');

-- feature: identity and generated columns
create table tickets (
    id <<bigint | integer>> generated <<always | by default>> as identity <<(start 1000 increment 10) | (cache 5) | >> primary key,
    legacy <<serial | bigserial | smallserial>>,
    title text not null,
    shouted text generated always as (upper(title)) stored,
    words tsvector generated always as (to_tsvector('simple', title)) stored
);
insert into tickets (title) select oracle.word(n) from generate_series(1, <<3 | 200>>) as n;
-- then
update tickets set title = title || '!' where legacy % 2 = 0;
alter table tickets <<alter shouted drop expression | alter id set increment 3 | rename title to subject>>;
-- then
<<truncate tickets restart identity | delete from tickets where legacy > 2>>;

-- feature: changed generation expression (since 17)
create table squares (n integer, square integer generated always as (n + n) stored);
insert into squares values (3), (4);
-- then
alter table squares alter square set expression as (n * n);

-- feature: foreign keys and other constraints
create table authors (id integer primary key, email text, unique <<nulls not distinct | >> (email) <<deferrable | >>);
create table books (
    id integer primary key,
    author integer references authors <<on delete cascade | on delete set null | match full on delete cascade deferrable initially deferred>>,
    sequel integer references books on delete set null
);
insert into authors select n, n || oracle.word(n) from generate_series(1, 20) as n;
insert into books select n, 1 + n % 20, nullif(n + 1, 61) from generate_series(1, 60) as n;
alter table authors add favourite integer references books on delete set null;
update authors set favourite = id;
-- then
alter table books add constraint broken_by_old_rows check (id > 30) not valid;
comment on constraint broken_by_old_rows on books is 'not valid';
-- then
alter table books replica identity using index books_pkey;

-- feature: exclusion constraint
create table bookings (room integer, during int4range, exclude using gist (room with =, during with &&) <<where (room > 0) | >>);
insert into bookings select n % 5, int4range(n, n + 5) from generate_series(1, 300) as n;
comment on index bookings_room_during_excl is 'probe: room = 2 and during && int4range(10, 90)';
-- then
delete from bookings where room = <<1 | 2>>;

-- feature: invalid index
create table twins as select n / 2 as id from generate_series(1, 20) as n;
-- The build fails and leaves the index invalid.
\set ON_ERROR_STOP off
create unique index concurrently twins_once on twins (id);
\set ON_ERROR_STOP on

-- feature: attached and detached partitions
create table readings (day date not null, sensor text not null, level real) partition by range (day);
create index readings_sensor on readings (sensor);
comment on index readings_sensor is $$probe: sensor >= 'b'$$;
create table readings_2020 partition of readings for values from ('2020-01-01') to ('2021-01-01');
create table readings_2021 (level real, dropped integer, sensor text not null, day date not null);
alter table readings_2021 drop dropped;
insert into readings select date '2020-01-01' + n, oracle.word(n), n from generate_series(0, 300) as n;
insert into readings_2021 values (1, 'late', '2021-05-05');
-- then
alter table readings attach partition readings_2021 for values from ('2021-01-01') to (maxvalue);
-- then
<<alter table readings detach partition readings_2020 <<concurrently | >> | drop table readings_2020 | truncate readings_2020>>;

-- feature: partitions by text
create table glossary (word text, n integer) partition by <<range (word) | range (word collate oracle.swedish) | range (lower(word))>>;
create table glossary_early partition of glossary for values from (minvalue) to ('b');
create table glossary_late partition of glossary default;
create type flavour as enum ('sweet', 'sour', 'salty', 'bitter');
-- An enum's hash is that of its OID, which a dump does not keep.
create table dishes (taste flavour) partition by hash (taste);
create table dishes_0 partition of dishes for values with (modulus 2, remainder 0);
create table dishes_1 partition of dishes for values with (modulus 2, remainder 1);
-- then
insert into glossary select oracle.word(n), n from generate_series(1, 100) as n;
insert into dishes select unnest(enum_range(null::flavour));

-- feature: multiple inheritance and typed tables
create table named (name text not null default 'nameless');
create table dated (day date check (day > '2000-01-01'));
create table events (place point) inherits (named, dated);
create table pairs of oracle.pair (number with options primary key);
create table no_columns ();
insert into events values (default, '2020-02-29', '(1,2)');
insert into pairs values (1, 'one');
insert into no_columns select from generate_series(1, 3);
-- then
alter table <<named | dated>> add later integer default 5;
alter table only events alter name set default 'event';

-- feature: COPY
begin;
create table loaded (id integer, note text);
copy loaded from stdin <<with (freeze) | >>;
1	\N
2	\\.
3	-- Name: not a header; Type: TABLE
4	
\.
commit;
-- then
create temporary table passing as table loaded;
insert into loaded table passing;

-- feature: TOAST
create table documents (id integer primary key, body text compression <<pglz | $LZ4>>, raw bytea);
alter table documents alter raw set storage external;
insert into documents select n, repeat(oracle.noise(n, 90) || repeat('-', 900), 8), oracle.noise(n, 400)::bytea from generate_series(1, 4) as n;
-- then
update documents set id = -id where id = 1;
update documents set body = body || 'more' where id = 2;
-- then
delete from documents where id = 3;
vacuum <<full | >> documents;

-- feature: large objects
create table attachments (name text, content oid);
insert into attachments values ('empty', lo_create(0)), ('text', lo_from_bytea(0, oracle.noise($SEED, <<1 | 700>>)::bytea));
insert into attachments values ('sparse', lo_from_bytea(4000000000 + $SEED % 100000, 'start'));
select lo_put(content, <<3 | 70000>>, '\x00ff') from attachments where name = 'sparse';
select format('comment on large object %s is %L', content, name), format('grant select on large object %s to oracle_reader', content)
from attachments where name = 'text' \gexec
-- then
select <<lo_unlink(content) | lo_truncate(lo_open(content, 131072), 10) | lo_put(content, 2040, 'across two pages')>>
from attachments where name = 'text';

-- feature: row security
create table secrets (keeper name, secret text);
insert into secrets values ('oracle_reader', 'shared'), ('nobody', 'hidden');
alter table secrets enable row level security <<, force row level security | >>;
create policy own on secrets <<for select | for all>> to oracle_reader using (keeper = current_user);
-- then
create policy short on secrets as restrictive for <<insert | update>> with check (length(secret) < 99);
comment on policy short on secrets is 'applies to everyone';
-- then
alter policy own on secrets <<rename to mine | using (secret <> 'hidden')>>;

-- feature: views
create table staff as select n as id, nullif(n / 3, 0) as boss, oracle.word(n) as name from generate_series(1, 40) as n;
create view juniors <<with (security_barrier) | with (security_invoker) | >> as
    select id, name from staff where name >= 'b' <<with local check option | with cascaded check option | >>;
alter view juniors alter name set default 'new';
create recursive view chain (id, depth) as
    select id, 0 from staff where boss is null union all select staff.id, depth + 1 from staff join chain on boss = chain.id;
create view ranked as
    select boss, name, rank() over (partition by boss order by name), count(*) filter (where id > 3) as later
    from staff group by grouping sets ((boss, name), (name));
-- then
insert into juniors values (99, 'b');
create or replace view juniors as select id, name, boss from staff where name < 'zoo';

-- feature: materialized views
create table sales as select n as id, n % 7 as shop, n * 1.5 as amount from generate_series(1, 200) as n;
create materialized view totals as select shop, sum(amount) from sales group by shop;
create unique index totals_shop on totals (shop);
comment on index totals_shop is 'probe: shop > 2';
create materialized view best <<with (fillfactor = 60) | >> as select max(sum) from totals;
create materialized view unfilled as table sales with no data;
create materialized view stale as select count(*) from sales;
-- then
delete from sales where id % <<3 | 5>> = 0;
refresh materialized view <<concurrently | >> totals;
refresh materialized view best;

-- feature: statistics objects
create table measures as select n % 10 as a, n % 20 as b, oracle.word(n) as c from generate_series(1, 300) as n;
create statistics measures_related <<(ndistinct) | (dependencies, mcv) | >> on a, b from measures;
create statistics measures_computed on (a + b), lower(c) from measures;
analyze measures;
-- then
alter statistics measures_related set statistics 50;
comment on statistics measures_related is 'related';

-- feature: grants
create table shared (open text, closed text);
grant usage on schema $SCHEMA to oracle_reader;
grant <<select (open), update (open) | select, insert | all>> on shared to oracle_reader <<with grant option | >>;
alter default privileges in schema $SCHEMA grant select on tables to <<oracle_reader | public>>;
comment on schema $SCHEMA is 'of seed $SEED';
-- then
revoke <<truncate | delete, references>> on shared from oracle_owner;

-- feature: publications
create table published (id integer primary key, shown text, hidden text);
insert into published values (1, 'a', 'b');
create publication "Publication $SEED" for table published <<(id, shown) | where (id > 0) | >>
    <<with (publish = 'insert, delete') | with (publish_via_partition_root) | >>;

-- feature: two-phase commits (always)
begin; create table transfers (id integer, note text); prepare transaction 'it''s of seed $SEED';
commit prepared 'it''s of seed $SEED';
-- then
begin; <<insert into transfers values (1, oracle.noise(1, 400)) | truncate transfers | drop table transfers>>;
prepare transaction 'again $SEED';
<<commit | rollback>> prepared 'again $SEED';
