-- What the seeds of one database share. All of these extensions are trusted, so the owner may install them.
create schema oracle;
create extension btree_gin;
create extension btree_gist;
create extension citext;
create extension hstore;
create extension ltree;
create extension pg_trgm;
create table oracle.sequences (schema name, name name, handed_out bigint);
create table oracle.transfers (round integer, note text);
create type oracle.mood as enum ('sad', 'so so', 'glad');
create type oracle.pair as (number integer, word text);
create domain oracle.positive as integer check (value >= 0);
-- The lab's PostgreSQL 16 is built without ICU.
select :SERVER_VERSION_NUM >= 170000 as has_icu \gset
\if :has_icu
    create collation oracle.swedish (provider = icu, locale = 'sv');
    create collation oracle.caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
\else
    create collation oracle.swedish from "C";
    create collation oracle.caseless from "POSIX";
\endif
-- Words whose order differs between collations, and words that need escaping.
create function oracle.word(n integer) returns text language plpgsql immutable as $$
declare
    words text[] := string_to_array(
        E'aa,Aa,ab,a b,B,b,Zebra,zoo,Åse,ärger,Müller,Mueller,straße,item 9,item 10,_x,it''s,"q",back\\slash,\\.,tab\t,line\nfeed,$WORDS', ',');
begin
    return words[1 + n % cardinality(words)] || case when n % 3 = 0 then '' else (n % 50)::text end;
end
$$;
-- Text that does not compress, 32 characters for each piece.
create function oracle.noise(n integer, pieces integer) returns text language sql immutable
    return (select string_agg(md5(n::text || '/' || piece::text), '') from generate_series(1, pieces) as piece);
