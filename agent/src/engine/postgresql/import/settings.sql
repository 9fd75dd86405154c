-- The settings of this database and of this role in it, as one JSON array. Of two with one name, the later wins.
select coalesce(json_agg(json_build_object(
    'name', lower(split_part(entry, '=', 1)), 'value', substr(entry, strpos(entry, '=') + 1), 'is_of_role', setrole <> 0
) order by setrole <> 0, setdatabase <> 0, position), '[]')
from pg_db_role_setting, unnest(setconfig) with ordinality as entries (entry, position)
where setdatabase in (0, (select oid from pg_database where datname = current_database()))
  and setrole in (0, (select oid from pg_roles where rolname = session_user));
