SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA ai;
CREATE TABLE ai.own_sessions (
    tenant text NOT NULL,
    session_id text NOT NULL,
    user_id text,
    leader_session_id text,
    used_at double precision NOT NULL,
    session text NOT NULL
);
CREATE TABLE ai.own_sessions_media (
    tenant text NOT NULL,
    session_id text NOT NULL,
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE ai.own_sessions_runs (
    "position" bigint NOT NULL,
    tenant text NOT NULL,
    session_id text NOT NULL,
    run_id text NOT NULL,
    status text NOT NULL,
    revision integer NOT NULL,
    response text NOT NULL,
    snapshot text
);
CREATE SEQUENCE ai.own_sessions_runs_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE ai.own_sessions_runs_position_seq OWNED BY ai.own_sessions_runs."position";
CREATE TABLE public.aw_agents (
    name text NOT NULL,
    profile text NOT NULL,
    seen_at double precision NOT NULL
);
CREATE TABLE public.aw_journal (
    root bigint NOT NULL,
    run bigint NOT NULL,
    started_at double precision,
    finished_at double precision NOT NULL,
    entry integer NOT NULL,
    effect integer,
    attempt integer NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    worker text,
    error text,
    child_run_id text,
    records text,
    events text
);
CREATE TABLE public.aw_media (
    tenant text NOT NULL,
    session_id text NOT NULL,
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.aw_memories (
    "position" bigint NOT NULL,
    tenant text NOT NULL,
    user_id text NOT NULL,
    memory_id text NOT NULL,
    memory text NOT NULL
);
CREATE SEQUENCE public.aw_memories_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.aw_memories_position_seq OWNED BY public.aw_memories."position";
CREATE TABLE public.aw_runs (
    id bigint NOT NULL,
    tenant text NOT NULL,
    run_id text NOT NULL,
    session_id text NOT NULL,
    user_id text,
    agent text NOT NULL,
    path text NOT NULL,
    agent_id text,
    agent_name text,
    queue text NOT NULL,
    priority text NOT NULL,
    status text NOT NULL,
    state text NOT NULL,
    deadline double precision,
    seconds_left double precision,
    created_at double precision NOT NULL,
    updated_at double precision NOT NULL,
    root bigint,
    parent_run_id text,
    parent_step text,
    entries integer NOT NULL,
    closing_entry integer,
    place bigint,
    followed boolean,
    owner text,
    request text,
    errands text,
    idempotency_key text,
    fingerprint text
);
CREATE SEQUENCE public.aw_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.aw_runs_id_seq OWNED BY public.aw_runs.id;
CREATE TABLE public.aw_sessions (
    tenant text NOT NULL,
    session_id text NOT NULL,
    user_id text,
    leader_session_id text,
    used_at double precision NOT NULL,
    session text NOT NULL
);
CREATE TABLE public.aw_sessions_media (
    tenant text NOT NULL,
    session_id text NOT NULL,
    digest text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.aw_sessions_runs (
    "position" bigint NOT NULL,
    tenant text NOT NULL,
    session_id text NOT NULL,
    run_id text NOT NULL,
    status text NOT NULL,
    revision integer NOT NULL,
    response text NOT NULL,
    snapshot text
);
CREATE SEQUENCE public.aw_sessions_runs_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.aw_sessions_runs_position_seq OWNED BY public.aw_sessions_runs."position";
CREATE TABLE public.aw_steps (
    id text NOT NULL,
    run bigint NOT NULL,
    root bigint NOT NULL,
    run_id text NOT NULL,
    root_run_id text NOT NULL,
    effect integer,
    kind text NOT NULL,
    name text NOT NULL,
    label text NOT NULL,
    queue text NOT NULL,
    rank smallint NOT NULL,
    status text NOT NULL,
    due double precision NOT NULL,
    resends integer NOT NULL,
    failures integer NOT NULL,
    attempt integer NOT NULL,
    lost integer NOT NULL,
    token text,
    worker text,
    started_at double precision,
    at_most_once boolean NOT NULL,
    gate_key text,
    gate text,
    cost integer NOT NULL,
    child_run_id text,
    payload text
);
CREATE TABLE public.aw_tags (
    tenant text NOT NULL,
    tag text NOT NULL,
    run bigint NOT NULL
);
CREATE TABLE public.aw_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.aw_workers (
    id text NOT NULL,
    name text NOT NULL,
    queues json NOT NULL,
    agents json NOT NULL,
    lease_ends double precision NOT NULL
);
ALTER TABLE ONLY ai.own_sessions_runs ALTER COLUMN "position" SET DEFAULT nextval('ai.own_sessions_runs_position_seq'::regclass);
ALTER TABLE ONLY public.aw_memories ALTER COLUMN "position" SET DEFAULT nextval('public.aw_memories_position_seq'::regclass);
ALTER TABLE ONLY public.aw_runs ALTER COLUMN id SET DEFAULT nextval('public.aw_runs_id_seq'::regclass);
ALTER TABLE ONLY public.aw_sessions_runs ALTER COLUMN "position" SET DEFAULT nextval('public.aw_sessions_runs_position_seq'::regclass);
INSERT INTO ai.own_sessions VALUES ('', '1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8', NULL, 'local', 1798276378.6195805, '{"session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8", "agent_id": "47397096-8096-5460-b3d7-1f8123177ced", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"}, "team_data": {"leader_session_id": "local", "leader_agent_id": "67d011d0-0a6f-435d-8e77-73a65546d515", "leader_run_id": "5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400"}}, "memory": {"summaries": {}}, "created_at": 1798276378, "updated_at": 1798276378}');
INSERT INTO ai.own_sessions VALUES ('', 'local', NULL, NULL, 1798276378.6260328, '{"session_id": "local", "agent_id": "67d011d0-0a6f-435d-8e77-73a65546d515", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "local"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798276378, "updated_at": 1798276378}');
INSERT INTO ai.own_sessions_runs VALUES (1, '', '1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8', 'bde9ceca-b461-54f1-885c-b15ce67aa391', 'PAUSED', 3, '{"content":"","content_type":"str","status":"PAUSED","run_id":"bde9ceca-b461-54f1-885c-b15ce67aa391","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","agent_id":"47397096-8096-5460-b3d7-1f8123177ced","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798276378,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276378},{"role":"assistant","tool_calls":[{"id":"XUyM4VPet","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798276378}],"tools":[{"tool_call_id":"XUyM4VPet","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}', NULL);
INSERT INTO ai.own_sessions_runs VALUES (2, '', 'local', '5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400', 'PAUSED', 4, '{"content":"","content_type":"str","status":"PAUSED","run_id":"5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400","session_id":"local","agent_id":"67d011d0-0a6f-435d-8e77-73a65546d515","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798276378,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276378},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276378},{"role":"assistant","tool_calls":[{"id":"LR6WWNCmq","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0002,"model":"scripted"},"created_at":1798276378}],"tools":[{"tool_call_id":"XUyM4VPet","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0002],"model":["scripted"]}}', '{"state":{"version":1,"spec":{"run_id":"5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400","session_id":"local","tenant":"","created_at":1798276378,"new_session":false,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{"4":{"id":4,"delay":0.0,"kind":"persist"}},"last_effect":4,"agent_id":"67d011d0-0a6f-435d-8e77-73a65546d515","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"local"},"unsaved_keys":["current_session_id"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"LR6WWNCmq","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"bde9ceca-b461-54f1-885c-b15ce67aa391","tokens":8,"waiting":[{"tool_call_id":"XUyM4VPet","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]},"records":[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276378}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276378}},{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"LR6WWNCmq","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276378},"shown":true}],"seconds_used":0.06673839500035683,"children":{"bde9ceca-b461-54f1-885c-b15ce67aa391":{"state":{"version":1,"spec":{"run_id":"bde9ceca-b461-54f1-885c-b15ce67aa391","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","tenant":"","created_at":1798276378,"new_session":false,"borrows_session":false,"tool_calls_before":0,"parent":{"run_id":"5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400","root_run_id":"5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400","root_session_id":"local","team_data":{"leader_session_id":"local","leader_agent_id":"67d011d0-0a6f-435d-8e77-73a65546d515","leader_run_id":"5bcbd4b2-8e8d-4d3d-952b-4ce1b7c6f400"},"is_reasoner":false},"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"47397096-8096-5460-b3d7-1f8123177ced","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"XUyM4VPet","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]},"records":[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276378}},{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"XUyM4VPet","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276378},"shown":true}],"seconds_used":0.009818001999519765,"children":{}}}}');
INSERT INTO public.aw_agents VALUES ('chat', '{"name":"chat","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}', 1798276378.719228);
INSERT INTO public.aw_agents VALUES ('refunds', '{"name":"refunds","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}', 1798276378.720332);
INSERT INTO public.aw_agents VALUES ('shipping', '{"name":"shipping","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}', 1798276378.720862);
INSERT INTO public.aw_journal VALUES (1, 1, 1798276378.859327, 1798276378.902554, 1, 1, 1, 'prepare', '', 'completed', 'embedded', NULL, NULL, '[{"kind":"asked","text":"I like tea"},{"kind":"said","message":{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798276378}}]', '[{"event":"RunStarted","created_at":1798276378,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO public.aw_journal VALUES (1, 1, 1798276378.902554, 1798276378.917667, 2, 2, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276378},"shown":true}]', '[{"event":"RunResponseContent","created_at":1798276378,"content":"Noted","content_type":"str"},{"event":"MemoryUpdateStarted","created_at":1798276378}]');
INSERT INTO public.aw_journal VALUES (1, 1, 1798276378.925355, 1798276378.931195, 3, 3, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":76,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001}]', NULL);
INSERT INTO public.aw_journal VALUES (1, 1, 1798276378.937082, 1798276378.945282, 4, 4, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":33,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001}]', '[{"event":"MemoryUpdateCompleted","created_at":1798276378}]');
INSERT INTO public.aw_journal VALUES (1, 1, 1798276378.945282, 1798276378.958797, 5, 5, 1, 'persist', '', 'completed', 'embedded', NULL, NULL, NULL, '[{"event":"RunCompleted","created_at":1798276378,"content":"Noted","content_type":"str"}]');
INSERT INTO public.aw_journal VALUES (2, 2, 1798276378.986822, 1798276378.990637, 1, 1, 1, 'prepare', '', 'completed', 'embedded', NULL, NULL, '[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276378}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276378}}]', '[{"event":"RunStarted","created_at":1798276378,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO public.aw_journal VALUES (2, 2, 1798276378.990637, 1798276378.996836, 2, 2, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276378},"shown":true}]', '[{"event":"ToolCallStarted","created_at":1798276378,"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}}}]');
INSERT INTO public.aw_journal VALUES (2, 3, 1798276379.01163, 1798276379.01442, 3, 1, 1, 'prepare', '', 'completed', 'embedded', NULL, NULL, '[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276379}}]', '[{"event":"RunStarted","created_at":1798276379,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO public.aw_journal VALUES (2, 3, 1798276379.01442, 1798276379.02644, 4, 2, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276379},"shown":true}]', NULL);
INSERT INTO public.aw_journal VALUES (2, 3, 1798276379.02644, 1798276379.036532, 5, 3, 1, 'persist', '', 'completed', 'embedded', NULL, NULL, NULL, NULL);
INSERT INTO public.aw_journal VALUES (2, 2, 1798276378.996836, 1798276379.051538, 6, 3, 1, 'member', 'billing', 'completed', 'embedded', NULL, '37e74574-c432-5514-9052-e6391136f3bb', NULL, NULL);
INSERT INTO public.aw_journal VALUES (2, 2, 1798276379.051538, 1798276379.062146, 7, 4, 1, 'persist', '', 'completed', 'embedded', NULL, NULL, NULL, '[{"event":"RunPaused","created_at":1798276379,"content":"","tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]}]');
INSERT INTO public.aw_journal VALUES (4, 4, 1798276379.080803, 1798276379.084469, 1, 1, 1, 'prepare', '', 'completed', 'embedded', NULL, NULL, '[{"kind":"said","message":{"role":"user","content":"Ship it","from_history":false,"keep_in_history":true,"created_at":1798276379}}]', '[{"event":"RunStarted","created_at":1798276379,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO public.aw_journal VALUES (4, 4, 1798276379.084469, 1798276379.093232, 2, 2, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":2,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"WJGwL3e2b","type":"function","function":{"name":"pack","arguments":"{\"item\": \"tea\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276379},"shown":true}]', '[{"event":"ToolCallStarted","created_at":1798276379,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"}}}]');
INSERT INTO public.aw_journal VALUES (4, 4, 1798276379.09919, 1798276379.102023, 3, 3, 1, 'tool', 'pack', 'completed', 'embedded', NULL, NULL, '[{"kind":"tool","tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]', '[{"event":"ToolCallCompleted","created_at":1798276379,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]');
INSERT INTO public.aw_journal VALUES (4, 4, 1798276379.106448, 1798276379.109563, 4, 4, 1, 'model', 'scripted', 'completed', 'embedded', NULL, NULL, '[{"kind":"spent","model":"scripted","usage":{"input_tokens":4,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"K643VFh78","type":"function","function":{"name":"ship","arguments":"{}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":1},"created_at":1798276379},"shown":true}]', '[{"event":"ToolCallStarted","created_at":1798276379,"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}}}]');
INSERT INTO public.aw_media VALUES ('', 'chat', 'a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786', '\x89504e47206e6f74207265616c6c79');
INSERT INTO public.aw_memories VALUES (1, '', 'ann', 'e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff', '{"memory": "Likes tea", "input": "I like tea", "last_updated": "2026-12-26T09:12:58.929217Z", "memory_id": "e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff"}');
INSERT INTO public.aw_runs VALUES (1, '', 'finished', 'chat', 'ann', 'chat', '', '44d40887-3cfe-5c8d-8aac-24129a2d90ac', 'chat', 'agents', 'normal', 'COMPLETED', '{"version":1,"spec":{"run_id":"finished","session_id":"chat","user_id":"ann","tenant":"","created_at":1798276378,"new_session":false,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"COMPLETED","phase":"done","pending":{},"last_effect":5,"agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"chat","current_user_id":"ann"},"unsaved_keys":[],"stale":false,"context":{},"calls":[],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":0,"model_calls":3,"tokens":116,"allowance_from":[0,0],"usage":{"scripted":{"requests":3,"input_tokens":112,"output_tokens":4,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}', NULL, NULL, 1798276378.843879, 1798276378.958797, NULL, NULL, NULL, 5, 5, NULL, NULL, 'ann', '{"message":"I like tea","metadata":{"page":1},"tags":["kept"]}', NULL, NULL, '2a42e30484604004242e36badd86f18e7ae35630bf1541938cac875c51ede068');
INSERT INTO public.aw_runs VALUES (2, '', 'paused', 'e33bac80-5b85-46ef-a1f5-767acd94a2b5', NULL, 'refunds', '', 'bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7', 'refunds', 'agents', 'normal', 'PAUSED', '{"version":1,"spec":{"run_id":"paused","session_id":"e33bac80-5b85-46ef-a1f5-767acd94a2b5","tenant":"","created_at":1798276378,"new_session":true,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":4,"agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"e33bac80-5b85-46ef-a1f5-767acd94a2b5"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","tokens":8,"waiting":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}', NULL, NULL, 1798276378.978734, 1798276379.062146, NULL, NULL, NULL, 7, 7, NULL, NULL, NULL, '{"message":"Refund me","metadata":{},"tags":[]}', NULL, NULL, '11e5e599477469e7e553a126f07a5a869a88416edfaf71ee90edd4eade13ee9e');
INSERT INTO public.aw_runs VALUES (3, '', '37e74574-c432-5514-9052-e6391136f3bb', '02cd9157-1940-5394-9778-96c5e5141c22', NULL, 'refunds', 'billing', '7bdc15d1-e683-5ba0-82c9-7fa78faac6cd', 'billing', 'agents', 'normal', 'PAUSED', '{"version":1,"spec":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"02cd9157-1940-5394-9778-96c5e5141c22","tenant":"","created_at":1798276378,"new_session":false,"borrows_session":false,"tool_calls_before":0,"parent":{"run_id":"paused","root_run_id":"paused","root_session_id":"e33bac80-5b85-46ef-a1f5-767acd94a2b5","team_data":{"leader_session_id":"e33bac80-5b85-46ef-a1f5-767acd94a2b5","leader_agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","leader_run_id":"paused"},"is_reasoner":false},"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"02cd9157-1940-5394-9778-96c5e5141c22"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}', NULL, NULL, 1798276378.996836, 1798276379.036532, 2, 'paused', '91e791451a221fef3d08a453', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.aw_runs VALUES (4, '', 'running', '6cc6b1e9-b8d1-4dee-b90b-396035cc2d45', NULL, 'shipping', '', 'a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9', 'shipping', 'agents', 'normal', 'RUNNING', '{"version":1,"spec":{"run_id":"running","session_id":"6cc6b1e9-b8d1-4dee-b90b-396035cc2d45","tenant":"","created_at":1798276379,"new_session":true,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"RUNNING","phase":"tools","pending":{"5":{"id":5,"delay":0.0,"kind":"tool","call_id":"K643VFh78","failures":0}},"last_effect":5,"agent_id":"a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9","agent_name":"shipping","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"6cc6b1e9-b8d1-4dee-b90b-396035cc2d45","packed":["tea"]},"unsaved_keys":["current_session_id","packed"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}},"status":"running","announced":true,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":2,"tool_calls":2,"model_calls":2,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":2,"input_tokens":6,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}', NULL, NULL, 1798276379.071978, 1798276379.109563, NULL, NULL, NULL, 4, NULL, 1, NULL, NULL, '{"message":"Ship it","metadata":{},"tags":[]}', NULL, NULL, '6a14be8485d69d0e77ce5240873717c6b0ef6665727d1c709380ae6e73cf103b');
INSERT INTO public.aw_sessions VALUES ('', 'chat', 'ann', NULL, 1798276378.954878, '{"session_id": "chat", "user_id": "ann", "agent_id": "44d40887-3cfe-5c8d-8aac-24129a2d90ac", "agent_data": {"name": "chat"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "chat", "current_user_id": "ann"}, "team_data": null}, "memory": {"summaries": {"ann": {"summary": "About tea", "topics": ["tea"], "last_updated": "2026-12-26T09:12:58.943623Z"}}}, "created_at": 1798276378, "updated_at": 1798276378}');
INSERT INTO public.aw_sessions VALUES ('', '02cd9157-1940-5394-9778-96c5e5141c22', NULL, 'e33bac80-5b85-46ef-a1f5-767acd94a2b5', 1798276379.0352032, '{"session_id": "02cd9157-1940-5394-9778-96c5e5141c22", "agent_id": "7bdc15d1-e683-5ba0-82c9-7fa78faac6cd", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "02cd9157-1940-5394-9778-96c5e5141c22"}, "team_data": {"leader_session_id": "e33bac80-5b85-46ef-a1f5-767acd94a2b5", "leader_agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "leader_run_id": "paused"}}, "memory": {"summaries": {}}, "created_at": 1798276379, "updated_at": 1798276379}');
INSERT INTO public.aw_sessions VALUES ('', 'e33bac80-5b85-46ef-a1f5-767acd94a2b5', NULL, NULL, 1798276379.0544257, '{"session_id": "e33bac80-5b85-46ef-a1f5-767acd94a2b5", "agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "e33bac80-5b85-46ef-a1f5-767acd94a2b5"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798276379, "updated_at": 1798276379}');
INSERT INTO public.aw_sessions_media VALUES ('', 'chat', 'a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786', '\x89504e47206e6f74207265616c6c79');
INSERT INTO public.aw_sessions_runs VALUES (1, '', 'chat', 'finished', 'COMPLETED', 5, '{"content":"Noted","content_type":"str","status":"COMPLETED","run_id":"finished","session_id":"chat","user_id":"ann","agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","created_at":1798276378,"messages":[{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798276378},{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":4,"time":0.0001,"model":"scripted"},"created_at":1798276378}],"tools":[],"formatted_tool_calls":[],"metrics":{"input_tokens":[3,76,33],"output_tokens":[1,1,2],"cached_tokens":[0,0,0],"reasoning_tokens":[0,0,0],"total_tokens":[4,77,35],"time":[0.0001,0.0001,0.0001],"model":["scripted","scripted","scripted"]}}', NULL);
INSERT INTO public.aw_sessions_runs VALUES (2, '', '02cd9157-1940-5394-9778-96c5e5141c22', '37e74574-c432-5514-9052-e6391136f3bb', 'PAUSED', 3, '{"content":"","content_type":"str","status":"PAUSED","run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"02cd9157-1940-5394-9778-96c5e5141c22","agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798276378,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276379},{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798276379}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}', NULL);
INSERT INTO public.aw_sessions_runs VALUES (3, '', 'e33bac80-5b85-46ef-a1f5-767acd94a2b5', 'paused', 'PAUSED', 4, '{"content":"","content_type":"str","status":"PAUSED","run_id":"paused","session_id":"e33bac80-5b85-46ef-a1f5-767acd94a2b5","agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798276378,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276378},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276378},{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0001,"model":"scripted"},"created_at":1798276378}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0001],"model":["scripted"]}}', NULL);
INSERT INTO public.aw_steps VALUES ('f902dad66502377383f1e3e1', 4, 4, 'running', 'running', 5, 'tool', 'ship', 'shipping.tool.ship', 'agents', 3, 'running', 1798276381.115349, 0, 0, 1, 0, '928acf1766420f72851581d3', 'embedded', 1798276379.115349, false, NULL, NULL, 0, NULL, NULL);
INSERT INTO public.aw_tags VALUES ('', 'kept', 1);
INSERT INTO public.aw_version VALUES ('0001');
INSERT INTO public.aw_workers VALUES ('b9b64fd2-2370-4f89-a022-15ff4dd0e8f2', 'embedded', '["agents"]', '["chat", "refunds", "shipping"]', 1798276380.746765);
SELECT pg_catalog.setval('ai.own_sessions_runs_position_seq', 2, true);
SELECT pg_catalog.setval('public.aw_memories_position_seq', 1, true);
SELECT pg_catalog.setval('public.aw_runs_id_seq', 4, true);
SELECT pg_catalog.setval('public.aw_sessions_runs_position_seq', 3, true);
ALTER TABLE ONLY ai.own_sessions_media
    ADD CONSTRAINT own_sessions_media_pkey PRIMARY KEY (tenant, session_id, digest);
ALTER TABLE ONLY ai.own_sessions
    ADD CONSTRAINT own_sessions_pkey PRIMARY KEY (tenant, session_id);
ALTER TABLE ONLY ai.own_sessions_runs
    ADD CONSTRAINT own_sessions_runs_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY ai.own_sessions_runs
    ADD CONSTRAINT own_sessions_runs_run_id_tenant_session_id_key UNIQUE (run_id, tenant, session_id);
ALTER TABLE ONLY public.aw_agents
    ADD CONSTRAINT aw_agents_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.aw_journal
    ADD CONSTRAINT aw_journal_pkey PRIMARY KEY (root, entry);
ALTER TABLE ONLY public.aw_media
    ADD CONSTRAINT aw_media_pkey PRIMARY KEY (tenant, session_id, digest);
ALTER TABLE ONLY public.aw_memories
    ADD CONSTRAINT aw_memories_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.aw_memories
    ADD CONSTRAINT aw_memories_tenant_user_id_memory_id_key UNIQUE (tenant, user_id, memory_id);
ALTER TABLE ONLY public.aw_runs
    ADD CONSTRAINT aw_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.aw_sessions_media
    ADD CONSTRAINT aw_sessions_media_pkey PRIMARY KEY (tenant, session_id, digest);
ALTER TABLE ONLY public.aw_sessions
    ADD CONSTRAINT aw_sessions_pkey PRIMARY KEY (tenant, session_id);
ALTER TABLE ONLY public.aw_sessions_runs
    ADD CONSTRAINT aw_sessions_runs_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.aw_sessions_runs
    ADD CONSTRAINT aw_sessions_runs_run_id_tenant_session_id_key UNIQUE (run_id, tenant, session_id);
ALTER TABLE ONLY public.aw_steps
    ADD CONSTRAINT aw_steps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.aw_tags
    ADD CONSTRAINT aw_tags_pkey PRIMARY KEY (tenant, tag, run);
ALTER TABLE ONLY public.aw_version
    ADD CONSTRAINT aw_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.aw_workers
    ADD CONSTRAINT aw_workers_pkey PRIMARY KEY (id);
CREATE INDEX own_sessions_by_leader ON ai.own_sessions USING btree (leader_session_id, tenant, used_at);
CREATE INDEX own_sessions_by_user ON ai.own_sessions USING btree (user_id, tenant, used_at);
CREATE INDEX own_sessions_runs_in_order ON ai.own_sessions_runs USING btree (session_id, tenant, "position");
CREATE INDEX aw_runs_by_deadline ON public.aw_runs USING btree (deadline) WHERE (deadline IS NOT NULL);
CREATE UNIQUE INDEX aw_runs_by_key ON public.aw_runs USING btree (idempotency_key, tenant) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX aw_runs_by_root ON public.aw_runs USING btree (root) WHERE (root IS NOT NULL);
CREATE UNIQUE INDEX aw_runs_by_run_id ON public.aw_runs USING btree (run_id, tenant);
CREATE INDEX aw_runs_by_session ON public.aw_runs USING btree (session_id, tenant, id);
CREATE INDEX aw_runs_by_status ON public.aw_runs USING btree (status, tenant, id);
CREATE INDEX aw_runs_by_user ON public.aw_runs USING btree (user_id, tenant, id) WHERE (user_id IS NOT NULL);
CREATE INDEX aw_runs_in_line ON public.aw_runs USING btree (session_id, tenant, place) WHERE (place IS NOT NULL);
CREATE INDEX aw_sessions_by_leader ON public.aw_sessions USING btree (leader_session_id, tenant, used_at);
CREATE INDEX aw_sessions_by_user ON public.aw_sessions USING btree (user_id, tenant, used_at);
CREATE INDEX aw_sessions_runs_in_order ON public.aw_sessions_runs USING btree (session_id, tenant, "position");
CREATE INDEX aw_steps_at_gates ON public.aw_steps USING btree (status, gate_key, rank, due) WHERE (gate_key IS NOT NULL);
CREATE INDEX aw_steps_by_root ON public.aw_steps USING btree (root);
CREATE INDEX aw_steps_delayed ON public.aw_steps USING btree (due) WHERE (status = 'delayed'::text);
CREATE INDEX aw_steps_halts ON public.aw_steps USING btree (due) WHERE (kind = 'halt'::text);
CREATE INDEX aw_steps_ready ON public.aw_steps USING btree (queue, rank, due) WHERE (status = 'ready'::text);
CREATE INDEX aw_steps_running ON public.aw_steps USING btree (due) WHERE (status = 'running'::text);
CREATE INDEX aw_tags_by_run ON public.aw_tags USING btree (run);
