-- Before a copy goes to its owner: what extensions brought stays the superuser's, and as grants were not copied, no
-- function that runs as its owner is open to everyone. The publications of Shoal's imports stay behind.
do $$
declare
    statement text;
begin
    for statement in
        with routines as (
            select oid, prosecdef,
                   exists (select from pg_depend where classid = 'pg_proc'::regclass and objid = pg_proc.oid and deptype = 'e') as is_brought
            from pg_proc where proowner = 'shoal_import'::regrole
        )
        select format('alter routine %s owner to postgres', oid::regprocedure) from routines where is_brought
        union all
        select format('revoke execute on routine %s from public', oid::regprocedure) from routines where prosecdef and not is_brought
        union all
        select format('alter foreign data wrapper %I owner to postgres', fdwname) from pg_foreign_data_wrapper
        union all
        select format('drop publication %I', pubname) from pg_publication where pubname ~ '^shoal_[0-9a-f]+$'
    loop
        execute statement;
    end loop;
end
$$
