BEGIN TRANSACTION;
CREATE TABLE aw_agents (
	name TEXT NOT NULL, 
	profile TEXT NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "aw_agents" VALUES('chat','{"name":"chat","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79823295929099178313e+09);
INSERT INTO "aw_agents" VALUES('refunds','{"name":"refunds","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79823295929099178313e+09);
INSERT INTO "aw_agents" VALUES('shipping','{"name":"shipping","queue":"agents","context_keys":[],"stream":false,"stream_intermediate_steps":false,"show_tool_calls":false,"markdown":false,"own_storage":false,"own_memory_db":false,"telemetry":true,"limits":{"max_message_bytes":1000000,"max_tool_result_bytes":1000000,"max_media_bytes":20000000,"max_json_depth":64,"max_team_depth":8,"max_model_calls":1000},"lists":{"prefix":"","separator":"\u0006\u0016","priority_steps":[0,3,6,9]},"webhooks":{"hosts":[],"tenants":[]}}',1.79823295929199743268e+09);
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
INSERT INTO "aw_journal" VALUES(1,1,1.79823296026298403739e+09,1.79823296052799963952e+09,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"asked","text":"I like tea"},{"kind":"said","message":{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798232960}}]','[{"event":"RunStarted","created_at":1798232960,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(1,1,1.79823296052799963952e+09,1.79823296065899872783e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002},{"kind":"replied","message":{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232960},"shown":true}]','[{"event":"RunResponseContent","created_at":1798232960,"content":"Noted","content_type":"str"},{"event":"MemoryUpdateStarted","created_at":1798232960}]');
INSERT INTO "aw_journal" VALUES(1,1,1.79823296077201366422e+09,1.79823296089098310472e+09,3,3,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":76,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0002}]',NULL);
INSERT INTO "aw_journal" VALUES(1,1,1.7982329609959914684e+09,1.79823296115599870676e+09,4,4,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":33,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001}]','[{"event":"MemoryUpdateCompleted","created_at":1798232961}]');
INSERT INTO "aw_journal" VALUES(1,1,1.79823296115599870676e+09,1.79823296126100730897e+09,5,5,1,'persist','','completed','embedded',NULL,NULL,NULL,'[{"event":"RunCompleted","created_at":1798232961,"content":"Noted","content_type":"str"}]');
INSERT INTO "aw_journal" VALUES(2,2,1.79823296142000865933e+09,1.7982329614319980145e+09,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798232961}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798232961}}]','[{"event":"RunStarted","created_at":1798232961,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(2,2,1.7982329614319980145e+09,1.79823296145098805425e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232961},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798232961,"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}}}]');
INSERT INTO "aw_journal" VALUES(2,3,1.79823296149600887292e+09,1.79823296150099778177e+09,3,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798232961}}]','[{"event":"RunStarted","created_at":1798232961,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(2,3,1.79823296150099778177e+09,1.79823296155398488042e+09,4,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232961},"shown":true}]',NULL);
INSERT INTO "aw_journal" VALUES(2,3,1.79823296155398488042e+09,1.7982329616400032044e+09,5,3,1,'persist','','completed','embedded',NULL,NULL,NULL,NULL);
INSERT INTO "aw_journal" VALUES(2,2,1.79823296145098805425e+09,1.79823296170200252531e+09,6,3,1,'member','billing','completed','embedded',NULL,'37e74574-c432-5514-9052-e6391136f3bb',NULL,NULL);
INSERT INTO "aw_journal" VALUES(2,2,1.79823296170200252531e+09,1.79823296174601769442e+09,7,4,1,'persist','','completed','embedded',NULL,NULL,NULL,'[{"event":"RunPaused","created_at":1798232961,"content":"","tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]}]');
INSERT INTO "aw_journal" VALUES(4,4,1.79823296182398939136e+09,1.79823296184201383588e+09,1,1,1,'prepare','','completed','embedded',NULL,NULL,'[{"kind":"said","message":{"role":"user","content":"Ship it","from_history":false,"keep_in_history":true,"created_at":1798232961}}]','[{"event":"RunStarted","created_at":1798232961,"model":"scripted","model_provider":"Scripted"}]');
INSERT INTO "aw_journal" VALUES(4,4,1.79823296184201383588e+09,1.79823296187898826591e+09,2,2,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":2,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"WJGwL3e2b","type":"function","function":{"name":"pack","arguments":"{\"item\": \"tea\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232961},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798232961,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"}}}]');
INSERT INTO "aw_journal" VALUES(4,4,1.7982329619079961777e+09,1.79823296193901586538e+09,3,3,1,'tool','pack','completed','embedded',NULL,NULL,'[{"kind":"tool","tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]','[{"event":"ToolCallCompleted","created_at":1798232961,"tool":{"tool_call_id":"WJGwL3e2b","tool_name":"pack","tool_args":{"item":"tea"},"result":"Packed tea","tool_call_error":false}}]');
INSERT INTO "aw_journal" VALUES(4,4,1.7982329620249941349e+09,1.79823296203501224515e+09,4,4,1,'model','scripted','completed','embedded',NULL,NULL,'[{"kind":"spent","model":"scripted","usage":{"input_tokens":4,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"K643VFh78","type":"function","function":{"name":"ship","arguments":"{}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":1},"created_at":1798232962},"shown":true}]','[{"event":"ToolCallStarted","created_at":1798232962,"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}}}]');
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
INSERT INTO "aw_memories" VALUES(1,'','ann','e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff','{"memory": "Likes tea", "input": "I like tea", "last_updated": "2026-12-25T21:09:20.883846Z", "memory_id": "e2a1f36e-6b71-550b-b5d3-4ab2e2e056ff"}');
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
INSERT INTO "aw_runs" VALUES(1,'','finished','chat','ann','chat','','44d40887-3cfe-5c8d-8aac-24129a2d90ac','chat','agents','normal','COMPLETED','{"version":1,"spec":{"run_id":"finished","session_id":"chat","user_id":"ann","tenant":"","created_at":1798232959,"new_session":false,"borrows_session":false,"stream":false,"parallel":true},"status":"COMPLETED","phase":"done","pending":{},"last_effect":5,"agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"chat","current_user_id":"ann"},"unsaved_keys":[],"stale":false,"context":{},"calls":[],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":0,"model_calls":3,"tokens":116,"allowance_from":[0,0],"usage":{"scripted":{"requests":3,"input_tokens":112,"output_tokens":4,"cached_tokens":0,"reasoning_tokens":0}}}',NULL,NULL,1.79823296006600260731e+09,1.79823296126100730897e+09,NULL,NULL,NULL,5,5,NULL,NULL,'ann','{"message":"I like tea","metadata":{"page":1},"tags":["kept"]}',NULL,NULL,'2a42e30484604004242e36badd86f18e7ae35630bf1541938cac875c51ede068');
INSERT INTO "aw_runs" VALUES(2,'','paused','4ec9b875-03ed-44bf-af94-e94e9161aa79',NULL,'refunds','','bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7','refunds','agents','normal','PAUSED','{"version":1,"spec":{"run_id":"paused","session_id":"4ec9b875-03ed-44bf-af94-e94e9161aa79","tenant":"","created_at":1798232961,"new_session":true,"borrows_session":false,"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":4,"agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"4ec9b875-03ed-44bf-af94-e94e9161aa79"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"UrokNeKHE","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","tokens":8,"waiting":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}}}',NULL,NULL,1.79823296138198828698e+09,1.79823296174601769442e+09,NULL,NULL,NULL,7,7,NULL,NULL,NULL,'{"message":"Refund me","metadata":{},"tags":[]}',NULL,NULL,'11e5e599477469e7e553a126f07a5a869a88416edfaf71ee90edd4eade13ee9e');
INSERT INTO "aw_runs" VALUES(3,'','37e74574-c432-5514-9052-e6391136f3bb','9e5eb795-07fa-55e1-ad34-e5d2bd284f2c',NULL,'refunds','billing','7bdc15d1-e683-5ba0-82c9-7fa78faac6cd','billing','agents','normal','PAUSED','{"version":1,"spec":{"run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"9e5eb795-07fa-55e1-ad34-e5d2bd284f2c","tenant":"","created_at":1798232961,"new_session":false,"borrows_session":false,"parent":{"run_id":"paused","root_run_id":"paused","root_session_id":"4ec9b875-03ed-44bf-af94-e94e9161aa79","team_data":{"leader_session_id":"4ec9b875-03ed-44bf-af94-e94e9161aa79","leader_agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","leader_run_id":"paused"},"is_reasoner":false},"stream":false,"parallel":true},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"9e5eb795-07fa-55e1-ad34-e5d2bd284f2c"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}}}',NULL,NULL,1.79823296145098805425e+09,1.7982329616400032044e+09,2,'paused','a443d7fdd61cc3438fe97cdc',0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "aw_runs" VALUES(4,'','running','a51cb08a-2e97-44ea-af04-8e749b2ee4e8',NULL,'shipping','','a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9','shipping','agents','normal','RUNNING','{"version":1,"spec":{"run_id":"running","session_id":"a51cb08a-2e97-44ea-af04-8e749b2ee4e8","tenant":"","created_at":1798232961,"new_session":true,"borrows_session":false,"stream":false,"parallel":true},"status":"RUNNING","phase":"tools","pending":{"5":{"id":5,"delay":0.0,"kind":"tool","call_id":"K643VFh78","failures":0}},"last_effect":5,"agent_id":"a08e7d5a-dfc8-52e0-a458-9aefd0ede9e9","agent_name":"shipping","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"a51cb08a-2e97-44ea-af04-8e749b2ee4e8","packed":["tea"]},"unsaved_keys":["current_session_id","packed"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"K643VFh78","tool_name":"ship","tool_args":{}},"status":"running","announced":true,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":2,"tool_calls":2,"model_calls":2,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":2,"input_tokens":6,"output_tokens":2,"cached_tokens":0,"reasoning_tokens":0}}}',NULL,NULL,1.79823296179598712913e+09,1.79823296203501224515e+09,NULL,NULL,NULL,4,NULL,1,NULL,NULL,'{"message":"Ship it","metadata":{},"tags":[]}',NULL,NULL,'6a14be8485d69d0e77ce5240873717c6b0ef6665727d1c709380ae6e73cf103b');
CREATE TABLE aw_sessions (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	user_id TEXT, 
	leader_session_id TEXT, 
	used_at DOUBLE NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (tenant, session_id)
);
INSERT INTO "aw_sessions" VALUES('','chat','ann',NULL,1.79823296122876906399e+09,'{"session_id": "chat", "user_id": "ann", "agent_id": "44d40887-3cfe-5c8d-8aac-24129a2d90ac", "agent_data": {"name": "chat"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "chat", "current_user_id": "ann"}, "team_data": null}, "memory": {"summaries": {"ann": {"summary": "About tea", "topics": ["tea"], "last_updated": "2026-12-25T21:09:21.114367Z"}}}, "created_at": 1798232961, "updated_at": 1798232961}');
INSERT INTO "aw_sessions" VALUES('','9e5eb795-07fa-55e1-ad34-e5d2bd284f2c',NULL,'4ec9b875-03ed-44bf-af94-e94e9161aa79',1.79823296159660673144e+09,'{"session_id": "9e5eb795-07fa-55e1-ad34-e5d2bd284f2c", "agent_id": "7bdc15d1-e683-5ba0-82c9-7fa78faac6cd", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "9e5eb795-07fa-55e1-ad34-e5d2bd284f2c"}, "team_data": {"leader_session_id": "4ec9b875-03ed-44bf-af94-e94e9161aa79", "leader_agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "leader_run_id": "paused"}}, "memory": {"summaries": {}}, "created_at": 1798232961, "updated_at": 1798232961}');
INSERT INTO "aw_sessions" VALUES('','4ec9b875-03ed-44bf-af94-e94e9161aa79',NULL,NULL,1.79823296171486043926e+09,'{"session_id": "4ec9b875-03ed-44bf-af94-e94e9161aa79", "agent_id": "bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "4ec9b875-03ed-44bf-af94-e94e9161aa79"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798232961, "updated_at": 1798232961}');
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
INSERT INTO "aw_sessions_runs" VALUES(1,'','chat','finished','COMPLETED',5,'{"content":"Noted","content_type":"str","status":"COMPLETED","run_id":"finished","session_id":"chat","user_id":"ann","agent_id":"44d40887-3cfe-5c8d-8aac-24129a2d90ac","agent_name":"chat","model":"scripted","model_provider":"Scripted","created_at":1798232959,"messages":[{"role":"user","content":"I like tea","images":[{"content":{"sha256":"a8626d27cb132ba09adef83553c2f97237b6866ebd3a054fae183736b5de1786"},"format":"png"}],"from_history":false,"keep_in_history":true,"created_at":1798232960},{"role":"assistant","content":"Noted","from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":3,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":4,"time":0.0002,"model":"scripted"},"created_at":1798232960}],"tools":[],"formatted_tool_calls":[],"metrics":{"input_tokens":[3,76,33],"output_tokens":[1,1,2],"cached_tokens":[0,0,0],"reasoning_tokens":[0,0,0],"total_tokens":[4,77,35],"time":[0.0002,0.0002,0.0001],"model":["scripted","scripted","scripted"]}}',NULL);
INSERT INTO "aw_sessions_runs" VALUES(2,'','9e5eb795-07fa-55e1-ad34-e5d2bd284f2c','37e74574-c432-5514-9052-e6391136f3bb','PAUSED',3,'{"content":"","content_type":"str","status":"PAUSED","run_id":"37e74574-c432-5514-9052-e6391136f3bb","session_id":"9e5eb795-07fa-55e1-ad34-e5d2bd284f2c","agent_id":"7bdc15d1-e683-5ba0-82c9-7fa78faac6cd","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798232961,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798232961},{"role":"assistant","tool_calls":[{"id":"CbuPajSeD","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798232961}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}',NULL);
INSERT INTO "aw_sessions_runs" VALUES(3,'','4ec9b875-03ed-44bf-af94-e94e9161aa79','paused','PAUSED',4,'{"content":"","content_type":"str","status":"PAUSED","run_id":"paused","session_id":"4ec9b875-03ed-44bf-af94-e94e9161aa79","agent_id":"bd8cbe3c-b39a-5b44-b9d2-5f918e3cf9b7","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798232961,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798232961},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798232961},{"role":"assistant","tool_calls":[{"id":"UrokNeKHE","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0001,"model":"scripted"},"created_at":1798232961}],"tools":[{"tool_call_id":"CbuPajSeD","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0001],"model":["scripted"]}}',NULL);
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
INSERT INTO "aw_steps" VALUES('39d3a4b6c491656a56341fa7',4,4,'running','running',5,'tool','ship','shipping.tool.ship','agents',3,'running',1.79823296408699345588e+09,0,0,1,0,'11e6c49ce21da68a','embedded',1.79823296208699345581e+09,0,NULL,NULL,0,NULL,NULL);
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
INSERT INTO "aw_workers" VALUES('277cb77d-ec38-4ac5-aeae-0ff0ecbe1fec','embedded','["agents"]','["chat", "refunds", "shipping"]',1.79823296380801677706e+09);
CREATE TABLE own_sessions (
	tenant TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	user_id TEXT, 
	leader_session_id TEXT, 
	used_at DOUBLE NOT NULL, 
	session TEXT NOT NULL, 
	PRIMARY KEY (tenant, session_id)
);
INSERT INTO "own_sessions" VALUES('','1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8',NULL,'local',1.79823295554141092305e+09,'{"session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8", "agent_id": "b525967b-888b-584c-a4bd-1a0d37edf5cc", "agent_data": {"name": "billing"}, "session_data": {"session_name": null, "session_state": {"currency": "EUR", "current_session_id": "1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"}, "team_data": {"leader_session_id": "local", "leader_agent_id": "c5433b20-a370-484e-8af4-fe9e9abefd3b", "leader_run_id": "aebccd03-3fc3-4519-b838-2da02e41865c"}}, "memory": {"summaries": {}}, "created_at": 1798232955, "updated_at": 1798232955}');
INSERT INTO "own_sessions" VALUES('','local',NULL,NULL,1.79823295557275867457e+09,'{"session_id": "local", "agent_id": "c5433b20-a370-484e-8af4-fe9e9abefd3b", "agent_data": {"name": "refunds"}, "session_data": {"session_name": null, "session_state": {"current_session_id": "local"}, "team_data": null}, "memory": {"summaries": {}}, "created_at": 1798232955, "updated_at": 1798232955}');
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
INSERT INTO "own_sessions_runs" VALUES(1,'','1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8','84b79806-3ed2-5eb8-bb16-1642bd7e2ef3','PAUSED',3,'{"content":"","content_type":"str","status":"PAUSED","run_id":"84b79806-3ed2-5eb8-bb16-1642bd7e2ef3","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","agent_id":"b525967b-888b-584c-a4bd-1a0d37edf5cc","agent_name":"billing","model":"scripted","model_provider":"Scripted","created_at":1798232955,"messages":[{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798232955},{"role":"assistant","tool_calls":[{"id":"nSPIbvGH5","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":8,"time":0.0001,"model":"scripted"},"created_at":1798232955}],"tools":[{"tool_call_id":"nSPIbvGH5","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[7],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[8],"time":[0.0001],"model":["scripted"]}}',NULL);
INSERT INTO "own_sessions_runs" VALUES(2,'','local','aebccd03-3fc3-4519-b838-2da02e41865c','PAUSED',4,'{"content":"","content_type":"str","status":"PAUSED","run_id":"aebccd03-3fc3-4519-b838-2da02e41865c","session_id":"local","agent_id":"c5433b20-a370-484e-8af4-fe9e9abefd3b","agent_name":"refunds","model":"scripted","model_provider":"Scripted","created_at":1798232955,"messages":[{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798232955},{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798232955},{"role":"assistant","tool_calls":[{"id":"hOZ7x1lZZ","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"metrics":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0,"total_tokens":69,"time":0.0007,"model":"scripted"},"created_at":1798232955}],"tools":[{"tool_call_id":"nSPIbvGH5","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}],"formatted_tool_calls":["refund(order=7)"],"metrics":{"input_tokens":[68],"output_tokens":[1],"cached_tokens":[0],"reasoning_tokens":[0],"total_tokens":[69],"time":[0.0007],"model":["scripted"]}}','{"state":{"version":1,"spec":{"run_id":"aebccd03-3fc3-4519-b838-2da02e41865c","session_id":"local","tenant":"","created_at":1798232955,"new_session":false,"borrows_session":false,"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{"4":{"id":4,"delay":0.0,"kind":"persist"}},"last_effect":4,"agent_id":"c5433b20-a370-484e-8af4-fe9e9abefd3b","agent_name":"refunds","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"current_session_id":"local"},"unsaved_keys":["current_session_id"],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"hOZ7x1lZZ","tool_name":"transfer_task_to_billing","tool_args":{"task_description":"Refund order 7","expected_output":"A receipt"}},"status":"waiting","announced":true,"member":"billing","child":{"run_id":"84b79806-3ed2-5eb8-bb16-1642bd7e2ef3","tokens":8,"waiting":[{"tool_call_id":"nSPIbvGH5","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true}]},"edits_memory":false,"serial":false,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":77,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}}},"records":[{"kind":"said","message":{"role":"system","content":"You lead a team of agents. Answer yourself, or hand a task to the member best suited to it with its transfer tool. A member sees only what you write in the call, so include all that it needs. Check each result before you rely on it, and hand the task back if it falls short.\n\nYour team:\n- billing\n  Tools: refund\n  Reach it with: transfer_task_to_billing","from_history":false,"keep_in_history":false,"created_at":1798232955}},{"kind":"said","message":{"role":"user","content":"Refund me","from_history":false,"keep_in_history":true,"created_at":1798232955}},{"kind":"spent","model":"scripted","usage":{"input_tokens":68,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0007},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"hOZ7x1lZZ","type":"function","function":{"name":"transfer_task_to_billing","arguments":"{\"task_description\": \"Refund order 7\", \"expected_output\": \"A receipt\"}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232955},"shown":true}],"seconds_used":0.3238482520000616,"children":{"84b79806-3ed2-5eb8-bb16-1642bd7e2ef3":{"state":{"version":1,"spec":{"run_id":"84b79806-3ed2-5eb8-bb16-1642bd7e2ef3","session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8","tenant":"","created_at":1798232955,"new_session":false,"borrows_session":false,"parent":{"run_id":"aebccd03-3fc3-4519-b838-2da02e41865c","root_run_id":"aebccd03-3fc3-4519-b838-2da02e41865c","root_session_id":"local","team_data":{"leader_session_id":"local","leader_agent_id":"c5433b20-a370-484e-8af4-fe9e9abefd3b","leader_run_id":"aebccd03-3fc3-4519-b838-2da02e41865c"},"is_reasoner":false},"stream":false,"parallel":false},"status":"PAUSED","phase":"tools","pending":{},"last_effect":3,"agent_id":"b525967b-888b-584c-a4bd-1a0d37edf5cc","agent_name":"billing","model":"scripted","model_provider":"Scripted","fallback":0,"session_state":{"currency":"EUR","current_session_id":"1fb1bac4-9bb8-5ac7-a70f-c3a8608f29f8"},"unsaved_keys":[],"stale":false,"context":{},"calls":[{"tool":{"tool_call_id":"nSPIbvGH5","tool_name":"refund","tool_args":{"order":7},"requires_confirmation":true},"status":"waiting","announced":false,"edits_memory":false,"serial":true,"show":false,"stop":false,"at_most_once":false}],"stopping":false,"memory_edits":[],"replies":1,"tool_calls":1,"model_calls":1,"tokens":8,"allowance_from":[0,0],"usage":{"scripted":{"requests":1,"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0}}},"records":[{"kind":"said","message":{"role":"user","content":"Refund order 7\n\nExpected output: A receipt","from_history":false,"keep_in_history":true,"created_at":1798232955}},{"kind":"spent","model":"scripted","usage":{"input_tokens":7,"output_tokens":1,"cached_tokens":0,"reasoning_tokens":0},"time":0.0001},{"kind":"replied","message":{"role":"assistant","tool_calls":[{"id":"nSPIbvGH5","type":"function","function":{"name":"refund","arguments":"{\"order\": 7}"}}],"from_history":false,"keep_in_history":true,"provider_data":{"script":"scripted","place":0},"created_at":1798232955},"shown":true}],"seconds_used":0.07206189800035645,"children":{}}}}');
CREATE INDEX own_sessions_by_leader ON own_sessions (tenant, leader_session_id, used_at);
CREATE INDEX own_sessions_by_user ON own_sessions (tenant, user_id, used_at);
CREATE INDEX own_sessions_runs_in_order ON own_sessions_runs (tenant, session_id, position);
CREATE INDEX aw_runs_by_deadline ON aw_runs (deadline) WHERE deadline IS NOT NULL;
CREATE UNIQUE INDEX aw_runs_by_key ON aw_runs (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX aw_runs_by_root ON aw_runs (root) WHERE root IS NOT NULL;
CREATE UNIQUE INDEX aw_runs_by_run_id ON aw_runs (tenant, run_id);
CREATE INDEX aw_runs_by_session ON aw_runs (tenant, session_id, id);
CREATE INDEX aw_runs_by_status ON aw_runs (tenant, status, id);
CREATE INDEX aw_runs_by_user ON aw_runs (tenant, user_id, id) WHERE user_id IS NOT NULL;
CREATE INDEX aw_runs_in_line ON aw_runs (tenant, session_id, place) WHERE place IS NOT NULL;
CREATE INDEX aw_steps_at_gates ON aw_steps (status, gate_key, rank, due) WHERE gate_key IS NOT NULL;
CREATE INDEX aw_steps_by_root ON aw_steps (root);
CREATE INDEX aw_steps_delayed ON aw_steps (due) WHERE status = 'delayed';
CREATE INDEX aw_steps_halts ON aw_steps (due) WHERE kind = 'halt';
CREATE INDEX aw_steps_ready ON aw_steps (queue, rank, due) WHERE status = 'ready';
CREATE INDEX aw_steps_running ON aw_steps (due) WHERE status = 'running';
CREATE INDEX aw_tags_by_run ON aw_tags (run);
CREATE INDEX aw_sessions_by_leader ON aw_sessions (tenant, leader_session_id, used_at);
CREATE INDEX aw_sessions_by_user ON aw_sessions (tenant, user_id, used_at);
CREATE INDEX aw_sessions_runs_in_order ON aw_sessions_runs (tenant, session_id, position);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('aw_runs',4);
COMMIT;
