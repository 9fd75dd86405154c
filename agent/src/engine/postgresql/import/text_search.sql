-- Makes the text search configuration named in `shoal.text_search` the session's default, once a dump has created it.
create function pg_catalog.shoal_adopt_text_search() returns event_trigger language plpgsql as $$
declare
    wanted text[] := parse_ident(nullif(current_setting('shoal.text_search', true), ''), false);
begin
    perform set_config('default_text_search_config', format('%I.%I', nspname, cfgname), false)
    from pg_ts_config join pg_namespace on pg_namespace.oid = cfgnamespace
    where wanted in (array[cfgname::text], array[nspname::text, cfgname::text]);
end
$$;
create event trigger shoal_import on ddl_command_end
when tag in ('CREATE TEXT SEARCH CONFIGURATION', 'CREATE EXTENSION', 'CREATE FUNCTION', 'CREATE MATERIALIZED VIEW')
execute function pg_catalog.shoal_adopt_text_search();
