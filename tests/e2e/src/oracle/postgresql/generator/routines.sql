-- What an owner who is no superuser can make: types, routines, triggers and rules. features.rs explains the format.

-- feature: enums
create type size as enum ('small', 'large');
create table shirts (size size, sizes size[]);
insert into shirts values ('large', '{small,large}'), ('small', null);
create index shirts_size on shirts using <<btree | hash>> ((size is null));
create index shirts_order on shirts (size);
comment on index shirts_order is $$probe: size < 'large'$$;
-- then
alter type size add value 'medium' <<before 'large' | after 'large' | before 'small'>>;
insert into shirts values ('medium');
-- then
alter type size rename value 'small' to 'pétite';

-- feature: domains, composites and ranges
create domain code as text <<collate "C" | >> default 'none' <<not null | >> check (value <> '');
create domain short_code as code check (length(value) < 30);
create type address as (street text collate oracle.swedish, codes short_code[]);
create type span as range (subtype = <<float8, subtype_diff = float8mi | numeric>>, multirange_type_name = spans);
create table places (code short_code, address address, open spans);
insert into places select oracle.word(n), row(oracle.word(n), array['x'])::address, spans(span(n, n + 1)) from generate_series(1, 30) as n;
-- then
alter type address add attribute floor integer;
alter domain code set default 'later';
create domain small as integer;
create table smalls as select 99::small as n;
alter domain small add constraint broken_by_old_rows check (value < 10) not valid;
comment on domain code is 'a code';

-- feature: functions and procedures
create function atomic(a integer, b integer default 2) returns integer language sql immutable <<strict | parallel safe | cost 5>>
    begin atomic select a * b; end;
create function listed(variadic words text[]) returns table (word text) language sql stable rows 3 as 'select unnest(words)';
create function guarded() returns text language plpgsql security definer set search_path = pg_catalog, pg_temp
    set work_mem = '2MB' as $body$ begin return $$dollar 'quoted'$$; end $body$;
create table batches (n integer default atomic(4));
create procedure fill(inout total integer) language plpgsql as $$
begin
    for n in 1..total loop
        insert into batches values (n);
        if n % 2 = 0 then commit; else rollback; end if;
    end loop;
end $$;
call fill(<<4 | 9>>);
create view called as select atomic(3), guarded(), word from listed('a', 'b');
-- then
revoke execute on function guarded from public;
alter function atomic rename to multiplied;

-- feature: aggregates, operators and casts
create function longer(text, text) returns text language sql immutable strict return case when length($2) > length($1) then $2 else $1 end;
create aggregate longest(text) (sfunc = longer, stype = text <<, initcond = '' | , combinefunc = longer, parallel = safe>>);
create operator <+> (function = longer, leftarg = text, rightarg = text);
create type celsius as (degrees numeric);
create function as_number(celsius) returns numeric language sql immutable return ($1).degrees;
create cast (celsius as numeric) with function as_number <<as assignment | as implicit | >>;
create view operated as select longest(oracle.word(n) order by n) <+> 'x' as word, row(1.5)::celsius::numeric from generate_series(1, 9) as n;

-- feature: index on a function that calls another with its schema
create function trimmed(text) returns text language sql immutable return btrim($1);
create function normal(text) returns text language plpgsql immutable <<set search_path from current | >> as $body$
begin return lower($SCHEMA.trimmed($1)); end $body$;
create table labels as select n as id, ' ' || oracle.word(n) as label from generate_series(1, 200) as n;
create index labels_normal on labels (normal(label));
comment on index labels_normal is $$probe: normal(label) >= 'b'$$;
-- then
update labels set label = upper(label) where id % 2 = 0;

-- feature: triggers
create table accounts (id integer primary key, balance integer);
create table audit (id serial, what text);
create function note() returns trigger language plpgsql set search_path from current as $$
begin insert into audit (what) values (tg_name || ' ' || tg_op); return new; end $$;
create trigger each_row <<before | after>> insert or update of balance on accounts for each row when (new.id > 1) execute function note('x');
create trigger each_statement after update on accounts referencing new table as changed for each statement execute function note();
create constraint trigger at_commit after insert on accounts deferrable initially deferred for each row execute function note();
insert into accounts select n, 0 from generate_series(1, 5) as n;
-- then
update accounts set balance = id;
alter table accounts <<disable | enable always | enable replica>> trigger each_row;

-- feature: rules
create table inbox (message text);
create table outbox (message text);
create rule forward as on insert to inbox do also insert into outbox values (new.message);
create rule keep as on delete to inbox <<where old.message <> 'b' | >> do instead nothing;
insert into inbox values ('a'), ('b');
-- then
delete from inbox;
alter table inbox <<disable | enable always>> rule forward;

-- feature: text search
create text search dictionary stems (template = snowball, language = <<english | german>>, stopwords = english);
create text search configuration prose (copy = simple);
alter text search configuration prose alter mapping for asciiword with stems;
create table articles as select n as id, 'the fishes ' || oracle.word(n) as body from generate_series(1, 80) as n;
create index articles_words on articles using <<gin | gist>> (to_tsvector('prose', body));
comment on index articles_words is $$probe: to_tsvector('prose', body) @@ 'item'$$;

-- feature: ICU collations (since 17)
create collation custom (provider = icu, <<locale = 'en-u-kn' | locale = 'und', rules = '&b < a' | locale = 'de-u-ks-level1', deterministic = false>>);
create collation bytes from "C";
create table sorted (one text collate custom, other text collate bytes);
insert into sorted select oracle.word(n), oracle.word(n) from generate_series(1, 150) as n;
create index sorted_one on sorted (one, other);
comment on index sorted_one is $$probe: one > 'item 9'$$;
-- then
alter table sorted alter other type text collate custom;

-- feature: extensions outside public
create extension if not exists <<pgcrypto | unaccent | fuzzystrmatch | tablefunc | isn | seg | cube>> schema <<oracle | $SCHEMA>>;
-- then
create extension if not exists <<lo | tcn | dict_int | tsm_system_rows>> schema oracle;
