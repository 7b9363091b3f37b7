-- The sequences that serial columns have made.

DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('COMMENT ON SEQUENCE %s IS %L', s.oid::regclass, format('Numbers the rows of %s.', d.refobjid::regclass))
        FROM pg_class AS s JOIN pg_depend AS d ON d.classid = 'pg_class'::regclass AND d.objid = s.oid
        WHERE s.relnamespace = 'selfheal'::regnamespace AND s.relkind = 'S' AND d.refclassid = 'pg_class'::regclass
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;

