# Makes PostgreSQL's programs connect as the superuser, and overrides every setting that the generator puts on a database.
export PGHOST="${PGHOST:-/run/shoal}" PGUSER=postgres PGCLIENTENCODING=UTF8 PGOPTIONS=
for setting in statement_timeout=0 lock_timeout=0 idle_in_transaction_session_timeout=0 idle_session_timeout=0 \
    default_transaction_read_only=off 'default_transaction_isolation=read\ committed' search_path=public timezone=UTC \
    datestyle=ISO,YMD intervalstyle=postgres extra_float_digits=3 bytea_output=hex standard_conforming_strings=on \
    array_nulls=on xmloption=content client_min_messages=error synchronous_commit=off; do
    PGOPTIONS="$PGOPTIONS -c $setting"
done
case $(psql --version) in
*') 16.'*) ;;
*) PGOPTIONS="$PGOPTIONS -c transaction_timeout=0" ;;
esac
