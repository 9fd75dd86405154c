-- The server's settings that change what a query means or returns, as one JSON object, unless a stored setting overrides them.
select coalesce(json_object_agg(lower(name), reset_val), '{}') from pg_settings
where lower(name) in (
    'array_nulls', 'bytea_output', 'datestyle', 'default_text_search_config', 'default_transaction_isolation',
    'extra_float_digits', 'intervalstyle', 'lc_monetary', 'lc_numeric', 'lc_time', 'search_path',
    'standard_conforming_strings', 'timezone', 'transform_null_equals', 'xmlbinary', 'xmloption'
) and lower(name) not in (
    select lower(split_part(entry, '=', 1)) from pg_db_role_setting, unnest(setconfig) as entry
    where setdatabase in (0, (select oid from pg_database where datname = current_database()))
      and setrole in (0, (select oid from pg_roles where rolname = session_user))
);
