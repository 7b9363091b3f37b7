# Approval, revocation and registration neither wait for a load nor make one wait, and whatever the
# order of their commits, no row is left behind.

setup {
    SET client_min_messages = error;
    SELECT heal_register('s', jsonb_build_object(
        'required', ARRAY['first_name'], 'additionalProperties', false,
        'properties', jsonb_build_object('first_name', true, 'last_name', true)));
    CREATE TABLE t (k int PRIMARY KEY, doc jsonb);
    SELECT heal_attach('t', 'doc', 's');
}
setup {
    INSERT INTO t VALUES (1, jsonb_build_object('x1', 'held')), (2, jsonb_build_object('x1', 'held'));
}
setup {
    SELECT mapping_id FROM heal_propose('s', jsonb_build_array(jsonb_build_object('from', '/x1', 'to', '/first_name')));
}
teardown {
    SET client_min_messages = warning;
    DROP EXTENSION selfheal CASCADE;
    CREATE EXTENSION selfheal;
    DROP TABLE t;
}

session load
setup { SET client_min_messages = error; }
step l_begin { BEGIN; }
step l_begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step l_3 { INSERT INTO t VALUES (3, jsonb_build_object('x1', 'loaded')) RETURNING doc; }
step l_4 { INSERT INTO t VALUES (4, jsonb_build_object('x1', 'loaded')) RETURNING doc; }
step l_commit { COMMIT; }

session person
step p_begin { BEGIN; }
step approve { SELECT heal_approve(1); }
step revoke { SELECT row_key FROM heal_revoke(1); }
step register { SELECT heal_register('s', jsonb_build_object('type', 'object'), breaking => true); }
step redo { SELECT row_key, status FROM heal_redo(1) ORDER BY id; }
step p_commit { COMMIT; }
step p_rollback { ROLLBACK; }

session colleague
step approve_too { SELECT heal_approve(1); }
step reject { SELECT heal_reject(1); }
step register_too {
    SELECT heal_register('s', jsonb_build_object('required', jsonb_build_array('x1')), breaking => true);
}

session worker
step work { CALL heal_wait('s'); }
step rows { SELECT * FROM t ORDER BY k; }

# A load commits after the approval and its release. Its next statement has the mapping already,
permutation l_begin l_3 approve work l_4 l_commit work rows
# unless it keeps one snapshot.
permutation l_begin_snapshot l_3 approve work l_4 l_commit work rows

# A load runs, and its row is examined, before the decision commits or rolls back.
permutation p_begin approve l_3 p_commit l_4 work rows
permutation p_begin approve l_3 p_rollback l_4 work rows
permutation p_begin register l_3 work p_commit l_4 work rows
permutation l_begin l_3 register work l_commit work rows

# A revocation cannot list a load that is under way. The redo finds its rows.
permutation approve work l_begin l_3 revoke l_4 l_commit redo
permutation approve work p_begin revoke l_3 p_commit l_4 redo

# Two people take turns.
permutation p_begin approve approve_too l_3 p_commit work rows
permutation p_begin approve reject p_commit
permutation p_begin register register_too l_3 p_commit work rows
