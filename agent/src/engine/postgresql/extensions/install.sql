-- Installs the extension `shoal.extension` into the schema `shoal.schema`, in one transaction.
--
-- An extension's script looks names up in its own schema and in those of the extensions that it requires. A tenant can put
-- a function or an operator there that matches better than the intended one, and the script would run it as the superuser.
-- So while the script runs, each such schema is replaced by a new one of the same name that holds only required extensions.
-- No other session ever sees the replacements.

-- Moves what is in one schema to another: everything, or the members of these extensions. ALTER EXTENSION SET SCHEMA would
-- refuse extensions that are not relocatable, which is of no concern here, as each ends up under the name that it began with.
create procedure pg_temp.move_objects(source name, target name, extensions oid[]) language plpgsql as $$
declare
    origin oid := (select oid from pg_namespace where nspname = source);
    destination oid := (select oid from pg_namespace where nspname = target);
    object record;
begin
    for object in
        select classid, objid from pg_depend as placed
        where refclassid = 'pg_namespace'::regclass and refobjid = origin and deptype = 'n'
          and (extensions is null or classid = 'pg_extension'::regclass and objid = any (extensions) or exists (
              select from pg_depend
              where (classid, objid) = (placed.classid, placed.objid) and deptype = 'e' and refobjid = any (extensions)
          ))
        -- A sequence that a column owns moves only with its table.
        order by classid = 'pg_class'::regclass and objid in (select seqrelid from pg_sequence)
    loop
        if object.classid = 'pg_extension'::regclass then
            update pg_extension set extnamespace = destination where oid = object.objid;
            update pg_depend set refobjid = destination
            where (classid, objid) = (object.classid, object.objid) and refclassid = 'pg_namespace'::regclass;
        elsif (pg_identify_object(object.classid, object.objid, 0)).schema = quote_ident(source) then
            execute (
                select format(
                    'alter %s %s set schema %I',
                    case type when 'aggregate' then 'routine' when 'statistics object' then 'statistics' else type end,
                    identity, target
                )
                from pg_identify_object(object.classid, object.objid, 0)
            );
        end if;
    end loop;
end
$$;

do $$
declare
    wanted name := current_setting('shoal.extension');
    target name := current_setting('shoal.schema');
    involved name[];
    installed oid[];
    fixed name[];
    replaced name[];
    aside text := 'shoal_' || replace(gen_random_uuid()::text, '-', '') || '_';
    schema_name name;
    intruder text;
begin
    -- No tenant can install or move a required extension meanwhile.
    lock table pg_extension in share row exclusive mode;
    if exists (select from pg_extension where extname = wanted) then
        return;
    end if;
    with recursive available as (select name, requires from pg_available_extension_versions),
    closure (name) as (select wanted union select unnest(requires) from closure join available using (name))
    select array_agg(name) into involved from closure;
    installed := array(select oid from pg_extension where extname = any (involved));

    -- The schemas that control files ask for.
    fixed := array(
        select distinct schema from pg_available_extension_versions join pg_available_extensions using (name)
        where name = any (involved) and version = default_version and installed_version is null and schema <> 'pg_catalog'
    );
    replaced := array(
        select nspname from pg_namespace
        where nspname <> 'pg_catalog' and (
            nspname = any (fixed || target || 'public'::name)
            or oid in (select extnamespace from pg_extension where oid = any (installed))
        )
    );
    if target <> all (replaced || 'pg_catalog'::name) then
        raise 'schema % does not exist; create it', quote_ident(target);
    end if;
    for schema_name in select unnest(fixed) except select unnest(replaced) loop
        execute format('create schema %I', schema_name);
    end loop;
    for place in 1 .. cardinality(replaced) loop
        execute format('alter schema %1$I rename to %2$I; create schema %1$I', replaced[place], aside || place);
        call pg_temp.move_objects((aside || place)::name, replaced[place], installed);
    end loop;

    -- A tenant who has installed a trusted extension can add objects of their own to it.
    select pg_describe_object(catalog, id, 0) into intruder
    from (
        select tableoid, oid, pronamespace, proowner from pg_proc
        union all select tableoid, oid, oprnamespace, oprowner from pg_operator
        union all select tableoid, oid, typnamespace, typowner from pg_type
        union all select tableoid, oid, relnamespace, relowner from pg_class
    ) as objects (catalog, id, namespace, owner)
    join pg_namespace on pg_namespace.oid = namespace join pg_roles on pg_roles.oid = owner
    where nspname = any (replaced) and not rolsuper;
    if found then
        raise 'an extension that it requires includes %, which the superuser does not own; remove that with ALTER EXTENSION ... DROP', intruder;
    end if;
    if exists (
        select from pg_extension join pg_namespace on pg_namespace.oid = extnamespace
        where pg_extension.oid = any (installed) and nspname <> all (replaced || 'pg_catalog'::name)
    ) then
        raise 'the schema of an extension that it requires was renamed meanwhile';
    end if;

    execute format('create extension %I schema %I cascade', wanted, target);

    for place in 1 .. cardinality(replaced) loop
        call pg_temp.move_objects(replaced[place], (aside || place)::name, null);
    end loop;
    for place in 1 .. cardinality(replaced) loop
        execute format('drop schema %1$I; alter schema %2$I rename to %1$I', replaced[place], aside || place);
    end loop;
end
$$;

drop procedure pg_temp.move_objects;
