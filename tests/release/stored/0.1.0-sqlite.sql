BEGIN TRANSACTION;
CREATE TABLE aw_agents (
	name TEXT NOT NULL, 
	profile TEXT NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "aw_agents" VALUES('chat','{"name":"chat","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79827637688301205636e+09);
INSERT INTO "aw_agents" VALUES('refunds','{"name":"refunds","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79827637688401794431e+09);
INSERT INTO "aw_agents" VALUES('shipping','{"name":"shipping","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79827637688401794431e+09);
CREATE TABLE aw_journal (
	root BIGINT NOT NULL, 
	run BIGINT NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE NOT NULL, 
	entry INTEGER NOT NULL, 
	effect INTEGER, 
	attempt INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	worker TEXT, 
	error TEXT, 
	child_run_id TEXT, 
	records TEXT, 
	events TEXT, 
	PRIMARY KEY (root, entry)
);
INSERT INTO "aw_journal" VALUES(1,1,1798276377.19502,1798276377.233,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"asked","text":"I like tea"},{"kind":"said","message":{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798276377}}]','[{"event":"RunStarted","created_at":1798276377,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(1,1,1798276377.233,1.79827637725299596792e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002},{"kind":"replied","message":{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276377},"shown":true}]','[{"event":"RunResponseContent","created_at":1798276377,"content":"Noted","content_type":"str"},{"event":"MemoryUpdateStarted","created_at":1798276377}]');
INSERT INTO "aw_journal" VALUES(1,1,1.7982763772700145245e+09,1798276377.28301,3,3,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":76,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001}]',NULL);
INSERT INTO "aw_journal" VALUES(1,1,1.79827637729499936105e+09,1.79827637732601904865e+09,4,4,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":33,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002}]','[{"event":"MemoryUpdateCompleted","created_at":1798276377}]');
INSERT INTO "aw_journal" VALUES(1,1,1.79827637732601904865e+09,1.79827637735100388525e+09,5,5,1,'persist','','completed','embedded',NULL,NULL,NULL,'[{"event":"RunCompleted","created_at":1798276377,"content":"Noted","content_type":"str"}]');
INSERT INTO "aw_journal" VALUES(2,2,1.7982763773870124817e+09,1.79827637739200139042e+09,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276377}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276377}}]','[{"event":"RunStarted","created_at":1798276377,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(2,2,1.79827637739200139042e+09,1.79827637739598464967e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276377},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798276377,"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}}}]');
INSERT INTO "aw_journal" VALUES(2,3,1.79827637741300320629e+09,1.79827637741698622697e+09,3,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276377}}]','[{"event":"RunStarted","created_at":1798276377,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(2,3,1.79827637741698622697e+09,1.79827637742700433736e+09,4,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276377},"shown":true}]',NULL);
INSERT INTO "aw_journal" VALUES(2,3,1.79827637742700433736e+09,1.7982763774439826012e+09,5,3,1,'persist','','completed','embedded',NULL,NULL,NULL,NULL);
INSERT INTO "aw_journal" VALUES(2,2,1.79827637739598464967e+09,1.79827637745601224897e+09,6,3,1,'member','billing','completed','embedded',NULL,'37e74574-c432-5514-9052-e6391136f3bb',NULL,NULL);
INSERT INTO "aw_journal" VALUES(2,2,1.79827637745601224897e+09,1.79827637746301293372e+09,7,4,1,'persist','','completed','embedded',NULL,NULL,NULL,'[{"event":"RunPaused","created_at":1798276377,"content":"","tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]}]');
INSERT INTO "aw_journal" VALUES(4,4,1.79827637748401451107e+09,1.79827637748900365831e+09,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"user","content":"Ship it","from_history":false,"keep_in_history":true,"created_at":1798276377}}]','[{"event":"RunStarted","created_at":1798276377,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(4,4,1.79827637748900365831e+09,1.79827637749600410463e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":2,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"WJGwL3e2b","type":"function","function":{"name":"pack","arguments":"{\"item\": \"tea\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276377},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798276377,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"}}}]');
INSERT INTO "aw_journal" VALUES(4,4,1.79827637750401043894e+09,1.79827637750698781011e+09,3,3,1,'tool','pack','completed','embedded',NULL,NULL,'[{"kind":"tool","tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]','[{"event":"ToolCallCompleted","created_at":1798276377,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]');
INSERT INTO "aw_journal" VALUES(4,4,1798276377.516,1.798276377519017458e+09,4,4,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":4,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"K643VFh78","type":"function","function":{"name":"ship","arguments":"{}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":1},"created_at":1798276377},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798276377,"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}}}]');
CREATE TABLE aw_media (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (tenant, session_id, digest)
);
INSERT INTO "aw_media" VALUES('','chat','a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786',X'89504E47206E6F74207265616C6C79');
CREATE TABLE aw_memories (
	position INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	user_id TEXT NOT NULL, 
	memory_id TEXT NOT NULL, 
	memory TEXT NOT NULL, 
	PRIMARY KEY (position), 
	UNIQUE (tenant, user_id, memory_id)
);
INSERT INTO "aw_memories" VALUES(1,'','ann','e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff','{"memory": "Likes tea", "input": "I like tea", "last_updated": "2026-12-26T09:12:57.282048Z", "memory_id": "e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff"}');
CREATE TABLE aw_runs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	tenant TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	user_id TEXT, 
	agent TEXT NOT NULL, 
	path TEXT NOT NULL, 
	agent_id TEXT, 
	agent_name TEXT, 
	queue TEXT NOT NULL, 
	priority TEXT NOT NULL, 
	status TEXT NOT NULL, 
	state TEXT NOT NULL, 
	deadline DOUBLE, 
	seconds_left DOUBLE, 
	created_at DOUBLE NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	root BIGINT, 
	parent_run_id TEXT, 
	parent_step TEXT, 
	entries INTEGER NOT NULL, 
	closing_entry INTEGER, 
	place BIGINT, 
	followed BOOLEAN, 
	owner TEXT, 
	request TEXT, 
	errands TEXT, 
	idempotency_key TEXT, 
	fingerprint TEXT
);
INSERT INTO "aw_runs" VALUES(1,'','finished','chat','ann','chat','','44d40887-3cfe-5c8d-8aac-24129a2d90ac','chat','agents','normal','COMPLETED','{"version":1,"spec":{"run_id":"finished","session_id":"chat","user_id":"ann","tenant":"","created_at":1798276377,"new_session":false,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"COMPLETED","phase":"done","pending":{},"last_effect":5,"agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"chat","current_user_id":"ann"},"unsaved_keys":[],"stale":false,"context":{},"calls":[],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":0,"model_calls":3,"tokens":116,"allowance_from":[0,0],"usage":{"scripted":{"requests":3,"input_tokens":112,"output_tokens":4,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}',NULL,NULL,1.79827637716400027274e+09,1.79827637735100388525e+09,NULL,NULL,NULL,5,5,NULL,NULL,'ann','{"message":"I like tea","metadata":{"page":1},"tags":["kept"]}',NULL,NULL,'2a42e30484604004242e36badd86f18e7ae35630bf1541938cac875c51ede068');
INSERT INTO "aw_runs" VALUES(2,'','paused','ce408174-e918-4172-b42e-4ca03c312e42',NULL,'refunds','','bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7','refunds','agents','normal','PAUSED','{"version":1,"spec":{"run_id":"paused","session_id":"ce408174-e918-4172-b42e-4ca03c312e42","tenant":"","created_at":1798276377,"new_session":true,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":4,"agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"ce408174-e918-4172-b42e-4ca03c312e42"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","tokens":8,"waiting":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}',NULL,NULL,1.79827637737401723862e+09,1.79827637746301293372e+09,NULL,NULL,NULL,7,7,NULL,NULL,NULL,'{"message":"Refund me","metadata":{},"tags":[]}',NULL,NULL,'11e5e599477469e7e553a126f07a5a869a88416edfaf71ee90edd4eade13ee9e');
INSERT INTO "aw_runs" VALUES(3,'','37e74574-c432-5514-9052-e6391136f3bb','f25315c4-55bd-5c53-9ad0-e5f9a77725ee',NULL,'refunds','billing','7bdc15d1-e683-5ba0-82c9-7fa78faac6cd','billing','agents','normal','PAUSED','{"version":1,"spec":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"f25315c4-55bd-5c53-9ad0-e5f9a77725ee","tenant":"","created_at":1798276377,"new_session":false,"borrows_session":false,"tool_calls_before":0,"parent":{"run_id":"paused","root_run_id":"paused","root_session_id":"ce408174-e918-4172-b42e-4ca03c312e42","team_data":{"leader_session_id":"ce408174-e918-4172-b42e-4ca03c312e42","leader_agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","leader_run_id":"paused"},"is_reasoner":false},"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"f25315c4-55bd-5c53-9ad0-e5f9a77725ee"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}',NULL,NULL,1.79827637739598464967e+09,1.7982763774439826012e+09,2,'paused','ee5c31ba67e89c55580ab709',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "aw_runs" VALUES(4,'','running','97918cd3-c003-43ca-8289-212913165fc3',NULL,'shipping','','a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9','shipping','agents','normal','RUNNING','{"version":1,"spec":{"run_id":"running","session_id":"97918cd3-c003-43ca-8289-212913165fc3","tenant":"","created_at":1798276377,"new_session":true,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":true},"status":"RUNNING","phase":"tools","pending":{"5":{"id":5,"delay":0.0,"kind":"tool","call_id":"K643VFh78","failures":0}},"last_effect":5,"agent_id":"a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9","agent_name":"shipping","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"97918cd3-c003-43ca-8289-212913165fc3","packed":["tea"]},"unsaved_keys":["current_session_id","packed"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}},"status":"running","announced":true,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":2,"tool_calls":2,"model_calls":2,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":2,"input_tokens":6,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]}',NULL,NULL,1.7982763774750022888e+09,1.798276377519017458e+09,NULL,NULL,NULL,4,NULL,1,NULL,NULL,'{"message":"Ship it","metadata":{},"tags":[]}',NULL,NULL,'6a14be8485d69d0e77ce5240873717c6b0ef6665727d1c709380ae6e73cf103b');
CREATE TABLE aw_sessions (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	user_id TEXT, 
	leader_session_id TEXT, 
	used_at DOUBLE NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (tenant, session_id)
);
INSERT INTO "aw_sessions" VALUES('','chat','ann',NULL,1.79827637734494519229e+09,'{"session_id": "chat", "user_id": "ann", "agent_id": "44d40887-3cfe-5c8d-8aac-24129a2d90ac", "agent_data": {"name": "chat"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "chat", "current_user_id": "ann"}, "team_data": null}, "memory": {"summaries": {"ann": {"summary": "About tea", "topics": ["tea"], "last_updated": "2026-12-26T09:12:57.320566Z"}}}, "created_at": 1798276377, "updated_at": 1798276377}');
INSERT INTO "aw_sessions" VALUES('','f25315c4-55bd-5c53-9ad0-e5f9a77725ee',NULL,'ce408174-e918-4172-b42e-4ca03c312e42',1.79827637744203424458e+09,'{"session_id": "f25315c4-55bd-5c53-9ad0-e5f9a77725ee", "agent_id": "7bdc15d1-e683-5ba0-82c9-7fa78faac6cd", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "f25315c4-55bd-5c53-9ad0-e5f9a77725ee"}, "team_data": {"leader_session_id": "ce408174-e918-4172-b42e-4ca03c312e42", "leader_agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "leader_run_id": "paused"}}, "memory": {"summaries": {}}, "created_at": 1798276377, "updated_at": 1798276377}');
INSERT INTO "aw_sessions" VALUES('','ce408174-e918-4172-b42e-4ca03c312e42',NULL,NULL,1.79827637746205091476e+09,'{"session_id": "ce408174-e918-4172-b42e-4ca03c312e42", "agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "ce408174-e918-4172-b42e-4ca03c312e42"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798276377, "updated_at": 1798276377}');
CREATE TABLE aw_sessions_media (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (tenant, session_id, digest)
);
INSERT INTO "aw_sessions_media" VALUES('','chat','a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786',X'89504E47206E6F74207265616C6C79');
CREATE TABLE aw_sessions_runs (
	position INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	response TEXT NOT NULL, 
	snapshot TEXT, 
	PRIMARY KEY (position), 
	UNIQUE (run_id, tenant, session_id)
);
INSERT INTO "aw_sessions_runs" VALUES(1,'','chat','finished','COMPLETED',5,'{"content":"Noted","content_type":"str","status":"COMPLETED","run_id":"finished","session_id":"chat","user_id":"ann","agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","created_at":1798276377,"messages":[{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798276377},{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":4,"time":0.0002,"model":"scripted"},"created_at":1798276377}],"tools":[],"formatted_tool_calls":[],"metrics":{"input_tokens":[3,76,33],"output_tokens":[1,1,2],"cached_tokens":[0,0,0],"reasoning_tokens":[0,0,0],"total_tokens":[4,77,35],"time":[0.0002,0.0001,0.0002],"model":["scripted","scripted","scripted"]}}',NULL);
INSERT INTO "aw_sessions_runs" VALUES(2,'','f25315c4-55bd-5c53-9ad0-e5f9a77725ee','37e74574-c432-5514-9052-e6391136f3bb','PAUSED',3,'{"content":"","content_type":"str","status":"PAUSED","run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"f25315c4-55bd-5c53-9ad0-e5f9a77725ee","agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798276377,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276377},{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798276377}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}',NULL);
INSERT INTO "aw_sessions_runs" VALUES(3,'','ce408174-e918-4172-b42e-4ca03c312e42','paused','PAUSED',4,'{"content":"","content_type":"str","status":"PAUSED","run_id":"paused","session_id":"ce408174-e918-4172-b42e-4ca03c312e42","agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798276377,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276377},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276377},{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0001,"model":"scripted"},"created_at":1798276377}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0001],"model":["scripted"]}}',NULL);
CREATE TABLE aw_steps (
	id TEXT NOT NULL, 
	run BIGINT NOT NULL, 
	root BIGINT NOT NULL, 
	run_id TEXT NOT NULL, 
	root_run_id TEXT NOT NULL, 
	effect INTEGER, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	label TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	rank SMALLINT NOT NULL, 
	status TEXT NOT NULL, 
	due DOUBLE NOT NULL, 
	resends INTEGER NOT NULL, 
	failures INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	lost INTEGER NOT NULL, 
	token TEXT, 
	worker TEXT, 
	started_at DOUBLE, 
	at_most_once BOOLEAN NOT NULL, 
	gate_key TEXT, 
	gate TEXT, 
	cost INTEGER NOT NULL, 
	child_run_id TEXT, 
	payload TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "aw_steps" VALUES('8c7a74a645f13c4702b2e88b',4,4,'running','running',5,'tool','ship','shipping.tool.ship','agents',3,'running',1.79827637952798938744e+09,0,0,1,0,'9def599f645c72ba7e6984fc','embedded',1.79827637752798938754e+09,0,NULL,NULL,0,NULL,NULL);
CREATE TABLE aw_tags (
	tenant TEXT NOT NULL, 
	tag TEXT NOT NULL, 
	run BIGINT NOT NULL, 
	PRIMARY KEY (tenant, tag, run)
);
INSERT INTO "aw_tags" VALUES('','kept',1);
CREATE TABLE aw_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT aw_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "aw_version" VALUES('0001');
CREATE TABLE aw_workers (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	queues JSON NOT NULL, 
	agents JSON NOT NULL, 
	lease_ends DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "aw_workers" VALUES('f1ed27c7-df4b-4fd7-b09f-105de3ffcc59','embedded','["agents"]','["chat", "refunds", "shipping"]',1.7982763789180150032e+09);
CREATE TABLE own_sessions (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	user_id TEXT, 
	leader_session_id TEXT, 
	used_at DOUBLE NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (tenant, session_id)
);
INSERT INTO "own_sessions" VALUES('','1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8',NULL,'local',1.79827637640851068501e+09,'{"session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8", "agent_id": "c9e6494a-293e-50ad-86e4-1d0dcb7f40b5", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"}, "team_data": {"leader_session_id": "local", "leader_agent_id": "5b40074e-1c6c-463d-bec4-035218c1ff90", "leader_run_id": "91cf71bd-e646-4965-8e20-59415a3b4745"}}, "memory": {"summaries": {}}, "created_at": 1798276376, "updated_at": 1798276376}');
INSERT INTO "own_sessions" VALUES('','local',NULL,NULL,1798276376.41453,'{"session_id": "local", "agent_id": "5b40074e-1c6c-463d-bec4-035218c1ff90", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "local"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798276376, "updated_at": 1798276376}');
CREATE TABLE own_sessions_media (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (tenant, session_id, digest)
);
CREATE TABLE own_sessions_runs (
	position INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	response TEXT NOT NULL, 
	snapshot TEXT, 
	PRIMARY KEY (position), 
	UNIQUE (run_id, tenant, session_id)
);
INSERT INTO "own_sessions_runs" VALUES(1,'','1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8','97fdbf38-8fcb-52fb-8886-45b4ab354859','PAUSED',3,'{"content":"","content_type":"str","status":"PAUSED","run_id":"97fdbf38-8fcb-52fb-8886-45b4ab354859","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","agent_id":"c9e6494a-293e-50ad-86e4-1d0dcb7f40b5","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798276376,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276376},{"role":"assistant","tool_calls":[{"id":"kik1wSpRP","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798276376}],"tools":[{"tool_call_id":"kik1wSpRP","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}',NULL);
INSERT INTO "own_sessions_runs" VALUES(2,'','local','91cf71bd-e646-4965-8e20-59415a3b4745','PAUSED',4,'{"content":"","content_type":"str","status":"PAUSED","run_id":"91cf71bd-e646-4965-8e20-59415a3b4745","session_id":"local","agent_id":"5b40074e-1c6c-463d-bec4-035218c1ff90","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798276376,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276376},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276376},{"role":"assistant","tool_calls":[{"id":"8ZBUGRWRU","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0005,"model":"scripted"},"created_at":1798276376}],"tools":[{"tool_call_id":"kik1wSpRP","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0005],"model":["scripted"]}}','{"state":{"version":1,"spec":{"run_id":"91cf71bd-e646-4965-8e20-59415a3b4745","session_id":"local","tenant":"","created_at":1798276376,"new_session":false,"borrows_session":false,"tool_calls_before":0,"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{"4":{"id":4,"delay":0.0,"kind":"persist"}},"last_effect":4,"agent_id":"5b40074e-1c6c-463d-bec4-035218c1ff90","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"local"},"unsaved_keys":["current_session_id"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"8ZBUGRWRU","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"97fdbf38-8fcb-52fb-8886-45b4ab354859","tokens":8,"waiting":[{"tool_call_id":"kik1wSpRP","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]},"records":[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798276376}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798276376}},{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0005},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"8ZBUGRWRU","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276376},"shown":true}],"seconds_used":0.05551756100066996,"children":{"97fdbf38-8fcb-52fb-8886-45b4ab354859":{"state":{"version":1,"spec":{"run_id":"97fdbf38-8fcb-52fb-8886-45b4ab354859","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","tenant":"","created_at":1798276376,"new_session":false,"borrows_session":false,"tool_calls_before":0,"parent":{"run_id":"91cf71bd-e646-4965-8e20-59415a3b4745","root_run_id":"91cf71bd-e646-4965-8e20-59415a3b4745","root_session_id":"local","team_data":{"leader_session_id":"local","leader_agent_id":"5b40074e-1c6c-463d-bec4-035218c1ff90","leader_run_id":"91cf71bd-e646-4965-8e20-59415a3b4745"},"is_reasoner":false},"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"c9e6494a-293e-50ad-86e4-1d0dcb7f40b5","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"kik1wSpRP","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}},"spent":[]},"records":[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798276376}},{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"kik1wSpRP","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798276376},"shown":true}],"seconds_used":0.012747520999255357,"children":{}}}}');
CREATE INDEX own_sessions_by_leader ON own_sessions (leader_session_id, tenant, used_at);
CREATE INDEX own_sessions_by_user ON own_sessions (user_id, tenant, used_at);
CREATE INDEX own_sessions_runs_in_order ON own_sessions_runs (session_id, tenant, position);
CREATE INDEX aw_runs_by_deadline ON aw_runs (deadline) WHERE deadline IS NOT NULL;
CREATE UNIQUE INDEX aw_runs_by_key ON aw_runs (idempotency_key, tenant) WHERE idempotency_key IS NOT NULL;
CREATE INDEX aw_runs_by_root ON aw_runs (root) WHERE root IS NOT NULL;
CREATE UNIQUE INDEX aw_runs_by_run_id ON aw_runs (run_id, tenant);
CREATE INDEX aw_runs_by_session ON aw_runs (session_id, tenant, id);
CREATE INDEX aw_runs_by_status ON aw_runs (status, tenant, id);
CREATE INDEX aw_runs_by_user ON aw_runs (user_id, tenant, id) WHERE user_id IS NOT NULL;
CREATE INDEX aw_runs_in_line ON aw_runs (session_id, tenant, place) WHERE place IS NOT NULL;
CREATE INDEX aw_steps_at_gates ON aw_steps (status, gate_key, rank, due) WHERE gate_key IS NOT NULL;
CREATE INDEX aw_steps_by_root ON aw_steps (root);
CREATE INDEX aw_steps_delayed ON aw_steps (due) WHERE status = 'delayed';
CREATE INDEX aw_steps_halts ON aw_steps (due) WHERE kind = 'halt';
CREATE INDEX aw_steps_ready ON aw_steps (queue, rank, due) WHERE status = 'ready';
CREATE INDEX aw_steps_running ON aw_steps (due) WHERE status = 'running';
CREATE INDEX aw_tags_by_run ON aw_tags (run);
CREATE INDEX aw_sessions_by_leader ON aw_sessions (leader_session_id, tenant, used_at);
CREATE INDEX aw_sessions_by_user ON aw_sessions (user_id, tenant, used_at);
CREATE INDEX aw_sessions_runs_in_order ON aw_sessions_runs (session_id, tenant, position);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('aw_runs',4);
COMMIT;
