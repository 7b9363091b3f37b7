\echo Use "CREATE EXTENSION selfheal" to load this file. \quit

-- Nothing in the target schema may stand in for an operator or function that this script names.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE EXCEPTION 'selfheal needs a UTF8 database, and this one is %',
            pg_catalog.getdatabaseencoding()
            USING ERRCODE = 'feature_not_supported',
                  HINT = 'Make one with CREATE DATABASE name ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;
END
$$;

-- With CREATE EXTENSION selfheal SCHEMA selfheal it exists, and will do if a superuser owns it.
DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension AS e
                   JOIN pg_namespace AS n ON n.oid = e.extnamespace JOIN pg_roles AS r ON r.oid = n.nspowner
                   WHERE e.extname = 'selfheal' AND n.nspname = 'selfheal' AND r.rolsuper) THEN
        CREATE SCHEMA selfheal;
    END IF;
END
$$;
COMMENT ON SCHEMA selfheal IS 'Tables, views and internal functions of the selfheal extension.';
GRANT USAGE ON SCHEMA selfheal TO PUBLIC;

