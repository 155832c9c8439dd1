BEGIN;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO alembic_version VALUES ('0001');
CREATE TABLE keys (
	id TEXT NOT NULL, 
	project TEXT NOT NULL, 
	role TEXT NOT NULL, 
	digest BLOB NOT NULL, 
	hint TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	revoked_at BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO keys VALUES ('key_98c69f592fc7', 'shop', 'api', X'f943d6d33e4d69fbd9cb6e739282069a6c5e7c8972e04d963f2efc182fb7c1a3', 'ests', 1799211353, NULL);
INSERT INTO keys VALUES ('key_7567cdfe35cc', 'clinic', 'api', X'b99a2c409fc045a1bd4dc4cac9b1b4002479648299ff7bf3464cf039f1c69c46', 'ests', 1799211354, NULL);
INSERT INTO keys VALUES ('key_b70450d8f2ba', 'admin', 'admin', X'd1bdc615ae8d623fb8a203eb7c26e3492f3a1cc0cf4c2aa46ccd1cffc9dfd512', 'ests', 1799211354, NULL);
INSERT INTO keys VALUES ('key_13157c704e05', 'shop', 'api', X'bfe6879433439d231facab44f6809f3fa7d28d5465e6fb48964d1d9c76c912e1', 'ests', 1799211355, 1799211356);
CREATE UNIQUE INDEX keys_by_digest ON keys (digest);
CREATE TABLE threads (
	project TEXT NOT NULL, 
	id TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	head_id TEXT, 
	erased BOOLEAN DEFAULT 0 NOT NULL, 
	last_active_at BIGINT NOT NULL, 
	erasures INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (project, id)
)
 WITHOUT ROWID

;
INSERT INTO threads VALUES ('clinic', 'chatcmpl-1a2e95a91af00007d9794ef7752893f2', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('clinic', 'conv_1a2e95a91a10000f9bcc3e20078eabac', 1799211356, 'resp_1a2e95a91ac00008aa9667cbc0a3ee13', 0, 1799211356, 0);
INSERT INTO threads VALUES ('clinic', 'resp_1a2e95a909b000020f3524ec15accf89', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a9058000027028ce3e944cfdef', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a906e0000ba51c39d894d484ea', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a90790000a927577a8b9b08b16', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a90a70000050f4e1b6187766c0', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a90b00000b36804d489a4aeda4', 1799211356, NULL, 0, 1799211356, 0);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a91840000707a89696e2291d15', 1799211356, NULL, 0, 1799211356, 1);
INSERT INTO threads VALUES ('shop', 'resp_1a2e95a919300005326a03e34425fb80', 1799211356, NULL, 0, 1799211356, 0);
CREATE INDEX threads_by_activity ON threads (project, last_active_at, id) WHERE erased = 0;
CREATE TABLE turns (
	project TEXT NOT NULL, 
	id TEXT NOT NULL, 
	thread_id TEXT NOT NULL, 
	parent_id TEXT, 
	status TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	lease_until BIGINT, 
	instructions_blob BLOB, 
	tools_blob BLOB, 
	place BIGINT, 
	PRIMARY KEY (project, id)
)
 WITHOUT ROWID

;
INSERT INTO turns VALUES ('clinic', 'chatcmpl-1a2e95a91af00007d9794ef7752893f2', 'chatcmpl-1a2e95a91af00007d9794ef7752893f2', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763410930);
INSERT INTO turns VALUES ('clinic', 'resp_1a2e95a909b000020f3524ec15accf89', 'resp_1a2e95a909b000020f3524ec15accf89', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763402089);
INSERT INTO turns VALUES ('clinic', 'resp_1a2e95a91a10000e5ba19fe8a0d00517', 'conv_1a2e95a91a10000f9bcc3e20078eabac', NULL, 'added', 1799211356, NULL, NULL, NULL, 57574763410487);
INSERT INTO turns VALUES ('clinic', 'resp_1a2e95a91a60000d89cc5da4e4c37d0c', 'conv_1a2e95a91a10000f9bcc3e20078eabac', 'resp_1a2e95a91a10000e5ba19fe8a0d00517', 'completed', 1799211356, NULL, NULL, NULL, 57574763410636);
INSERT INTO turns VALUES ('clinic', 'resp_1a2e95a91ac00008aa9667cbc0a3ee13', 'conv_1a2e95a91a10000f9bcc3e20078eabac', 'resp_1a2e95a91a60000d89cc5da4e4c37d0c', 'added', 1799211356, NULL, NULL, NULL, 57574763410835);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a9058000027028ce3e944cfdef', 'resp_1a2e95a9058000027028ce3e944cfdef', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763399951);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a9061000078324db3ea6fc040b', 'resp_1a2e95a9058000027028ce3e944cfdef', 'resp_1a2e95a9058000027028ce3e944cfdef', 'completed', 1799211356, NULL, NULL, NULL, 57574763400235);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a906a00001c1a77cebe304475b', 'resp_1a2e95a9058000027028ce3e944cfdef', 'resp_1a2e95a9058000027028ce3e944cfdef', 'completed', 1799211356, NULL, NULL, NULL, 57574763400539);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a906e0000ba51c39d894d484ea', 'resp_1a2e95a906e0000ba51c39d894d484ea', NULL, 'completed', 1799211356, NULL, X'1aa83eaf1ae939f4c63681831a331591897225b06d2cd7a0b595ce4e9fde4627', X'b2c0037aa87f31dac00d5cf651aa1ea4b763a496cd34df5423654a40712d4009', 57574763400650);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a90730000ca72a03ceed45d902', 'resp_1a2e95a906e0000ba51c39d894d484ea', 'resp_1a2e95a906e0000ba51c39d894d484ea', 'completed', 1799211356, NULL, X'1aa83eaf1ae939f4c63681831a331591897225b06d2cd7a0b595ce4e9fde4627', X'b2c0037aa87f31dac00d5cf651aa1ea4b763a496cd34df5423654a40712d4009', 57574763400802);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a90790000a927577a8b9b08b16', 'resp_1a2e95a90790000a927577a8b9b08b16', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763401014);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a90a70000050f4e1b6187766c0', 'resp_1a2e95a90a70000050f4e1b6187766c0', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763402464);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a90b00000b36804d489a4aeda4', 'resp_1a2e95a90b00000b36804d489a4aeda4', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763402756);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a91840000707a89696e2291d15', 'resp_1a2e95a91840000707a89696e2291d15', NULL, 'erased', 1799211356, NULL, NULL, NULL, NULL);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a918800000949d85fce2216abe', 'resp_1a2e95a91840000707a89696e2291d15', 'resp_1a2e95a91840000707a89696e2291d15', 'completed', 1799211356, NULL, NULL, NULL, 57574763409694);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a919300005326a03e34425fb80', 'resp_1a2e95a919300005326a03e34425fb80', NULL, 'completed', 1799211356, NULL, NULL, NULL, 57574763410016);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a919800009632d996fd1a91a0e', 'resp_1a2e95a919300005326a03e34425fb80', 'resp_1a2e95a919300005326a03e34425fb80', 'completed', 1799211356, NULL, NULL, NULL, 57574763410190);
INSERT INTO turns VALUES ('shop', 'resp_1a2e95a919c0000a82cca7cc69f09e9d', 'resp_1a2e95a919300005326a03e34425fb80', 'resp_1a2e95a919800009632d996fd1a91a0e', 'completed', 1799211356, NULL, NULL, NULL, 57574763410333);
CREATE INDEX turns_by_thread ON turns (thread_id, id);
CREATE INDEX turns_by_lease_until ON turns (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX turns_by_instructions_blob ON turns (instructions_blob) WHERE instructions_blob IS NOT NULL;
CREATE INDEX turns_by_tools_blob ON turns (tools_blob) WHERE tools_blob IS NOT NULL;
CREATE UNIQUE INDEX turns_by_place ON turns (place) WHERE place IS NOT NULL;
CREATE INDEX turns_unindexed ON turns (created_at) WHERE place IS NULL AND status != 'erased';
CREATE TABLE contents (
	sequence INTEGER NOT NULL, 
	turn_id TEXT NOT NULL, 
	options BLOB NOT NULL, 
	output BLOB NOT NULL, 
	outcome BLOB NOT NULL, 
	input BLOB NOT NULL, 
	PRIMARY KEY (sequence)
);
INSERT INTO contents VALUES (1, 'resp_1a2e95a9058000027028ce3e944cfdef', CAST('{"model":"accounts/fireworks/models/glm-5p3","metadata":{"plan":"gold"},"user":"asha"}' AS BLOB), CAST('[{"type":"reasoning","text":"सोच रहा हूँ","id":"rs_1a2e95a9058000227028ce3e944cfdef"},{"type":"message","role":"assistant","parts":[{"type":"text","text":"मेज़ पर।"}],"id":"msg_1a2e95a9058000327028ce3e944cfdef"}]' AS BLOB), CAST('{"usage":{"input_tokens":5,"output_tokens":5,"reasoning_tokens":3},"completed_at":1799211356,"context_tokens":10}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"मेरी किताब कहाँ है? lighthouse"}],"id":"msg_1a2e95a9058000127028ce3e944cfdef"}]' AS BLOB));
INSERT INTO contents VALUES (2, 'resp_1a2e95a9061000078324db3ea6fc040b', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a9058000027028ce3e944cfdef","stream":true,"metadata":{"plan":"gold"},"user":"asha"}' AS BLOB), X'5b5d', X'7b7d', CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"A \"quote\", a \\ and a \u0000"}],"id":"msg_1a2e95a9061000178324db3ea6fc040b"}]' AS BLOB));
INSERT INTO contents VALUES (3, 'resp_1a2e95a9061000078324db3ea6fc040b', X'', CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Streamed."}],"id":"msg_1a2e95a9061000278324db3ea6fc040b"}]' AS BLOB), CAST('{"usage":{"input_tokens":17,"output_tokens":1},"completed_at":1799211356,"context_tokens":18}' AS BLOB), X'');
INSERT INTO contents VALUES (4, 'resp_1a2e95a906a00001c1a77cebe304475b', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a9058000027028ce3e944cfdef","temperature":0.5,"metadata":{"plan":"gold"},"user":"asha"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Branched."}],"id":"msg_1a2e95a906a00021c1a77cebe304475b"}]' AS BLOB), CAST('{"usage":{"input_tokens":12,"output_tokens":1},"completed_at":1799211356,"context_tokens":13}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"A branch"}],"id":"msg_1a2e95a906a00011c1a77cebe304475b"}]' AS BLOB));
INSERT INTO contents VALUES (5, 'resp_1a2e95a906e0000ba51c39d894d484ea', CAST('{"model":"accounts/fireworks/models/glm-5p3"}' AS BLOB), CAST('[{"type":"reasoning","text":"Look it up","id":"rs_1a2e95a906e0002ba51c39d894d484ea"},{"type":"function_call","id":"fc_1a2e95a906e0003ba51c39d894d484ea","call_id":"c1","arguments":"{\"city\": \"Pune\"}","name":"weather"}]' AS BLOB), CAST('{"usage":{"input_tokens":242,"output_tokens":6,"reasoning_tokens":3},"completed_at":1799211356,"context_tokens":248}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Weather?"}],"id":"msg_1a2e95a906e0001ba51c39d894d484ea"}]' AS BLOB));
INSERT INTO contents VALUES (6, 'resp_1a2e95a90730000ca72a03ceed45d902', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a906e0000ba51c39d894d484ea","stream":true}' AS BLOB), X'5b5d', X'7b7d', CAST('[{"type":"function_call_output","call_id":"c1","output":"sunny","call_item_id":"fc_1a2e95a906e0003ba51c39d894d484ea","id":"fco_1a2e95a90730001ca72a03ceed45d902"}]' AS BLOB));
INSERT INTO contents VALUES (7, 'resp_1a2e95a90730000ca72a03ceed45d902', X'', CAST('[{"type":"function_call","id":"fc_1a2e95a90730002ca72a03ceed45d902","call_id":"c2","arguments":"{\"city\": \"Goa\"}","name":"weather"}]' AS BLOB), CAST('{"usage":{"input_tokens":248,"output_tokens":3},"completed_at":1799211356,"context_tokens":251}' AS BLOB), X'');
INSERT INTO contents VALUES (8, 'resp_1a2e95a90790000a927577a8b9b08b16', CAST('{"model":"accounts/fireworks/models/glm-5p3","tools":[{"type":"python","declared_as":"code_interpreter"}]}' AS BLOB), CAST('[{"type":"code_interpreter_call","id":"ci_1a2e95a90790002a927577a8b9b08b16","status":"in_progress","call_id":"call_6d12788c3fdc4c2ea3958b6e","arguments":"{\"code\": \"print(6 * 7)\"}","function":"python","started":true}]' AS BLOB), CAST('{"usage":{"input_tokens":184,"output_tokens":3},"context_tokens":187}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Compute"}],"id":"msg_1a2e95a90790001a927577a8b9b08b16"}]' AS BLOB));
INSERT INTO contents VALUES (9, 'resp_1a2e95a90790000a927577a8b9b08b16', X'', CAST('[{"type":"code_interpreter_call","id":"ci_1a2e95a90790002a927577a8b9b08b16","call_id":"call_6d12788c3fdc4c2ea3958b6e","arguments":"{\"code\": \"print(6 * 7)\"}","function":"python","result":[{"type":"text","text":"42\n"}],"started":true,"closes_round":true}]' AS BLOB), CAST('{"usage":{"input_tokens":184,"output_tokens":3},"context_tokens":187}' AS BLOB), X'');
INSERT INTO contents VALUES (10, 'resp_1a2e95a90790000a927577a8b9b08b16', X'', CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"42"}],"id":"msg_1a2e95a90790003a927577a8b9b08b16"}]' AS BLOB), CAST('{"usage":{"input_tokens":373,"output_tokens":4},"completed_at":1799211356,"context_tokens":190}' AS BLOB), X'');
INSERT INTO contents VALUES (11, 'resp_1a2e95a909b000020f3524ec15accf89', CAST('{"model":"accounts/fireworks/models/glm-5p3-flash"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"A dot."}],"id":"msg_1a2e95a909b000220f3524ec15accf89"}]' AS BLOB), CAST('{"usage":{"input_tokens":64,"output_tokens":2},"completed_at":1799211356,"context_tokens":66}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"image","url":"data:image/png;base64,iVBORw0KGgo="}],"id":"msg_1a2e95a909b000120f3524ec15accf89"}]' AS BLOB));
INSERT INTO contents VALUES (12, 'resp_1a2e95a90a70000050f4e1b6187766c0', CAST('{"model":"accounts/fireworks/models/glm-5p3"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Explained."}],"id":"msg_1a2e95a90a70002050f4e1b6187766c0"}]' AS BLOB), CAST('{"usage":{"input_tokens":2,"output_tokens":1},"completed_at":1799211356,"context_tokens":3}' AS BLOB), CAST('[{"type":"item_reference","id":"msg_1a2e95a906a00021c1a77cebe304475b"},{"type":"message","role":"user","parts":[{"type":"text","text":"Explain"}],"id":"msg_1a2e95a90a70001050f4e1b6187766c0"}]' AS BLOB));
INSERT INTO contents VALUES (13, 'resp_1a2e95a90b00000b36804d489a4aeda4', CAST('{"model":"accounts/fireworks/models/glm-5p3","background":true,"stream":true}' AS BLOB), X'5b5d', X'7b7d', CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Work"}],"id":"msg_1a2e95a90b00001b36804d489a4aeda4"}]' AS BLOB));
INSERT INTO contents VALUES (14, 'resp_1a2e95a90b00000b36804d489a4aeda4', X'', CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Done now."}],"id":"msg_1a2e95a90b00002b36804d489a4aeda4"}]' AS BLOB), CAST('{"usage":{"input_tokens":1,"output_tokens":2},"completed_at":1799211356,"context_tokens":3}' AS BLOB), X'');
INSERT INTO contents VALUES (15, 'resp_1a2e95a91840000707a89696e2291d15', X'000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000', X'00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000', X'00000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000', X'000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000');
INSERT INTO contents VALUES (16, 'resp_1a2e95a918800000949d85fce2216abe', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a91840000707a89696e2291d15"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Still here."}],"id":"msg_1a2e95a918800020949d85fce2216abe"}]' AS BLOB), CAST('{"usage":{"input_tokens":3,"output_tokens":2},"completed_at":1799211356,"context_tokens":5}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Kept"}],"id":"msg_1a2e95a918800010949d85fce2216abe"}]' AS BLOB));
INSERT INTO contents VALUES (17, 'resp_1a2e95a919300005326a03e34425fb80', CAST('{"model":"accounts/fireworks/models/glm-5p3","truncation":"auto"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"ok"}],"id":"msg_1a2e95a919300025326a03e34425fb80"}]' AS BLOB), CAST('{"usage":{"input_tokens":13,"output_tokens":1},"completed_at":1799211356,"context_tokens":14}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"long0 long0 long0 long0 long0 long0 long0 long0 long0 long0 long0 long0 "}],"id":"msg_1a2e95a919300015326a03e34425fb80"}]' AS BLOB));
INSERT INTO contents VALUES (18, 'resp_1a2e95a919800009632d996fd1a91a0e', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a919300005326a03e34425fb80","truncation":"auto"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"ok"}],"id":"msg_1a2e95a919800029632d996fd1a91a0e"}]' AS BLOB), CAST('{"usage":{"input_tokens":27,"output_tokens":1},"completed_at":1799211356,"context_tokens":28}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"long1 long1 long1 long1 long1 long1 long1 long1 long1 long1 long1 long1 "}],"id":"msg_1a2e95a919800019632d996fd1a91a0e"}]' AS BLOB));
INSERT INTO contents VALUES (19, 'resp_1a2e95a919c0000a82cca7cc69f09e9d', CAST('{"model":"accounts/fireworks/models/glm-5p3","previous_response_id":"resp_1a2e95a919800009632d996fd1a91a0e","truncation":"auto"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"ok"}],"id":"msg_1a2e95a919c0002a82cca7cc69f09e9d"}]' AS BLOB), CAST('{"usage":{"input_tokens":27,"output_tokens":1},"completed_at":1799211356,"cut":"msg_1a2e95a919800019632d996fd1a91a0e","context_tokens":28}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"long2 long2 long2 long2 long2 long2 long2 long2 long2 long2 long2 long2 "}],"id":"msg_1a2e95a919c0001a82cca7cc69f09e9d"}]' AS BLOB));
INSERT INTO contents VALUES (20, 'conv_1a2e95a91a10000f9bcc3e20078eabac', CAST('{"topic":"monsoon"}' AS BLOB), X'', X'', X'');
INSERT INTO contents VALUES (21, 'resp_1a2e95a91a10000e5ba19fe8a0d00517', X'', X'5b5d', X'7b7d', CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Opening"}],"id":"msg_1a2e95a91a10001e5ba19fe8a0d00517"}]' AS BLOB));
INSERT INTO contents VALUES (22, 'resp_1a2e95a91a60000d89cc5da4e4c37d0c', CAST('{"model":"accounts/fireworks/models/glm-5p3","conversation":"conv_1a2e95a91a10000f9bcc3e20078eabac"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"Yes."}],"id":"msg_1a2e95a91a60002d89cc5da4e4c37d0c"}]' AS BLOB), CAST('{"usage":{"input_tokens":2,"output_tokens":1},"completed_at":1799211356,"context_tokens":3}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Rain?"}],"id":"msg_1a2e95a91a60001d89cc5da4e4c37d0c"}]' AS BLOB));
INSERT INTO contents VALUES (23, 'resp_1a2e95a91ac00008aa9667cbc0a3ee13', X'', X'5b5d', X'7b7d', CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"Bring an umbrella"}],"id":"msg_1a2e95a91ac00018aa9667cbc0a3ee13"}]' AS BLOB));
INSERT INTO contents VALUES (24, 'chatcmpl-1a2e95a91af00007d9794ef7752893f2', CAST('{"model":"accounts/fireworks/models/glm-5p3","user":"ravi"}' AS BLOB), CAST('[{"type":"message","role":"assistant","parts":[{"type":"text","text":"नमस्ते"}],"id":"msg_1a2e95a91af00027d9794ef7752893f2"}]' AS BLOB), CAST('{"usage":{"input_tokens":3,"output_tokens":1}}' AS BLOB), CAST('[{"type":"message","role":"user","parts":[{"type":"text","text":"A recorded chat"}],"id":"msg_1a2e95a91af00017d9794ef7752893f2"}]' AS BLOB));
CREATE INDEX contents_by_turn ON contents (turn_id);
CREATE TABLE blobs (
	sequence INTEGER NOT NULL, 
	digest BLOB NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (sequence)
);
INSERT INTO blobs VALUES (1, X'b2c0037aa87f31dac00d5cf651aa1ea4b763a496cd34df5423654a40712d4009', CAST('[{"type":"function","name":"weather","description":"The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. The weather. ","parameters":{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}}]' AS BLOB));
INSERT INTO blobs VALUES (2, X'1aa83eaf1ae939f4c63681831a331591897225b06d2cd7a0b595ce4e9fde4627', X'2242652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2042652062726965662e2022');
CREATE INDEX blobs_by_digest ON blobs (digest);
CREATE TABLE calls (
	project TEXT NOT NULL, 
	reply_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	key_id TEXT NOT NULL, 
	route TEXT NOT NULL, 
	model TEXT NOT NULL, 
	started_at DOUBLE NOT NULL, 
	seconds DOUBLE NOT NULL, 
	http_status INTEGER, 
	sarvam_request_id TEXT, 
	settings TEXT NOT NULL, 
	adjustments TEXT NOT NULL, 
	body_hash BLOB, 
	input_tokens BIGINT NOT NULL, 
	cached_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	reasoning_tokens BIGINT NOT NULL, 
	cost_inr DOUBLE, 
	output_seen INTEGER NOT NULL, 
	items_cut INTEGER NOT NULL, 
	offered_tools BOOLEAN NOT NULL, 
	tallied BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (project, reply_id, number)
)
 WITHOUT ROWID

;
INSERT INTO calls VALUES ('clinic', 'chatcmpl-1a2e95a91af00007d9794ef7752893f2', 0, 'key_7567cdfe35cc', 'chat', 'glm5.3', 1799211356.5914335, 0.0012917518615722656, 200, '20270106_4f2e0786-e665-4b7b-91f4-f9b581393ad0', '{"max_tokens":18432}', '', NULL, 3, 0, 1, 0, 0.000768, 0, 0, 0, 1);
INSERT INTO calls VALUES ('clinic', 'resp_1a2e95a909b000020f3524ec15accf89', 0, 'key_7567cdfe35cc', 'responses', 'glm5.3-flash', 1799211356.3158991, 0.0017542839050292969, 200, '20270106_6668caf9-b8e8-46f9-ab28-97b71059d3e6', '{}', '', X'7849342a2af0df2a82fe383c794062baee771056aa5ed1806ad247a9b020e93e', 64, 0, 2, 0, 0.000954, 0, 0, 0, 1);
INSERT INTO calls VALUES ('clinic', 'resp_1a2e95a91a60000d89cc5da4e4c37d0c', 0, 'key_7567cdfe35cc', 'responses', 'glm5.3', 1799211356.583728, 0.0010056495666503906, 200, '20270106_0620713f-d3f1-4e2f-ad01-1053182b494f', '{}', '', X'f0ef019b187a8563e97e730d1690736cb1daed6c5294354baebf46caf5c4931f', 2, 0, 1, 0, 0.000642, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'chatcmpl-1a2e95a91b200009a854b6deb2b2251d', 0, 'key_98c69f592fc7', 'chat', 'glm5.3', 1799211356.5945926, 0.0008351802825927734, 200, '20270106_548c63d1-cc98-4ab6-911b-f9d24aa560f4', '{"max_tokens":18432}', '', NULL, 3, 0, 1, 0, 0.000768, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a9058000027028ce3e944cfdef', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.2490342, 0.0030655860900878906, 200, '20270106_a102b3ec-9876-4a2f-ae8e-7d778f469c03', '{}', '', X'df52045e762ed05fcd038941a86efd632fdff81bd691572ec85ff467bb91d84b', 5, 0, 5, 3, 0.00258, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a9061000078324db3ea6fc040b', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.258982, 0.003118753433227539, 200, '20270106_b6ca0940-0f70-4511-aa8a-500a4e8dc8f7', '{"stream":true}', '', X'52711a9aee98db7292aa8fa4f8825f581ef7ac0ce08c5f52f8d6cc7211fb96fd', 17, 0, 1, 0, 0.002532, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a906a00001c1a77cebe304475b', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.2664764, 0.0013308525085449219, 200, '20270106_beef7aca-9a4f-4ad6-8252-0e46f9d8c15c', '{"temperature":0.5}', '', X'e7a182e1a8beefa264dae4b35951aa9566ae134e280518973ee4782ba8cfd35d', 12, 0, 1, 0, 0.001902, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a906e0000ba51c39d894d484ea', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.270582, 0.0011398792266845703, 200, '20270106_914f60cb-0192-4157-9d41-246eedcb3b7f', '{}', '', X'f0cc49405bf0772889ea4e4acb7071e6989a510ffad89c9e143414371dc380cf', 242, 0, 6, 3, 0.032832, 0, 0, 1, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a90730000ca72a03ceed45d902', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.2761278, 0.0029692649841308594, 200, '20270106_4030c505-f31b-4146-96a3-06431b8bc18a', '{"stream":true}', '', X'bef3dba125f84f25bb7ae550fd48338ebc1e6baa45b940113e0f3814522f9f2e', 248, 0, 3, 0, 0.032418, 0, 0, 1, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a90790000a927577a8b9b08b16', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.281829, 0.001065969467163086, 200, '20270106_d599cdd1-9acb-4507-9e39-da3e52d31853', '{}', '', X'c4c86dcbe165eb17942f92aa5e755e0e3fe5defdd37f13821b7458324d7366f2', 184, 0, 3, 0, 0.024354, 0, 0, 1, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a90790000a927577a8b9b08b16', 1, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.310223, 0.0013213157653808594, 200, '20270106_be823068-119c-451b-b25c-60edf8d99efc', '{}', '', X'60be93cac8dd0ea92b1ef52243d3a4a8ed3a8b6ebbc1fb774de98fa67b903a12', 189, 0, 1, 0, 0.024204, 1, 0, 1, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a90a70000050f4e1b6187766c0', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.3303194, 0.0017163753509521484, 200, '20270106_2e724a04-c044-4dc7-93f0-c63c93d94112', '{}', '', X'f218e3e4b489dc55c90b76448a19c34cdd55176162ba01b4dda09f5aa2496c58', 2, 0, 1, 0, 0.000642, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a90b00000b36804d489a4aeda4', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.3385735, 0.10355114936828613, 200, '20270106_26f9d128-5d73-4e15-a37f-db7a7977b2ab', '{"stream":true}', '', X'c1128d6ca1b406d3bdd72f6f5b6d6a839ca41cd518b1ed1af54c8c65a4f359b1', 1, 0, 2, 0, 0.000906, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a91840000707a89696e2291d15', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.54848, 0.001119852066040039, 200, '20270106_e1b29cf2-85b1-4569-902f-95d9d38273bb', '{}', '', NULL, 1, 0, 1, 0, 0.000516, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a918800000949d85fce2216abe', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.5527744, 0.0008697509765625, 200, '20270106_e42bab82-584d-404e-bd58-cc5919788584', '{}', '', X'9420ffbd555c20cb23fd925eaa571bebecedb13ef6e3534fbcee3814dfbf48a1', 3, 0, 2, 0, 0.001158, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a919300005326a03e34425fb80', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.5638478, 0.001354217529296875, 200, '20270106_ba866ffc-beea-4585-bfa2-eaf8b41c2179', '{}', '', X'6057b2eeb39503628da0feecbc45914043a83f9c491430d864217fed39e1d5ff', 13, 0, 1, 0, 0.002028, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a919800009632d996fd1a91a0e', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.5691118, 0.0011136531829833984, 200, '20270106_98fa5151-ce5e-4d6a-8606-86e412552b56', '{}', '', X'bc258407bbf9892185e6d6e4e42cd869048b9dd21a5a1e51343a8e0cdaee7d3b', 27, 0, 1, 0, 0.003792, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a919c0000a82cca7cc69f09e9d', 0, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.5732536, 0.00093841552734375, 400, '20270106_669f0423-5934-41c9-a3a7-a67712f33fe6', '{}', 'history=oldest-turns-dropped', X'4ba06ef571bb9a7fb8dc33ccec43e9477b40e18aface9a11e65ae56f9b8b17ed', 0, 0, 0, 0, 0.0, 0, 0, 0, 1);
INSERT INTO calls VALUES ('shop', 'resp_1a2e95a919c0000a82cca7cc69f09e9d', 1, 'key_98c69f592fc7', 'responses', 'glm5.3', 1799211356.574323, 0.0004963874816894531, 200, '20270106_f10ed47f-6d3e-4267-89f1-0a90b92e3d80', '{}', 'history=oldest-turns-dropped', X'b0fbf910c7c59b8dc523340ebeb21fd6ae1e3d8afdf7c3fd43dbbfc18a3ef9ea', 27, 0, 1, 0, 0.003792, 0, 2, 0, 1);
CREATE INDEX calls_untallied ON calls (started_at) WHERE tallied = 0;
CREATE TABLE events (
	sequence INTEGER NOT NULL, 
	turn_id TEXT NOT NULL, 
	next_number INTEGER NOT NULL, 
	frames BLOB NOT NULL, 
	PRIMARY KEY (sequence)
);
INSERT INTO events VALUES (1, 'resp_1a2e95a90b00000b36804d489a4aeda4', 2, CAST('event: response.created
data: {"type":"response.created","sequence_number":0,"response":{"id":"resp_1a2e95a90b00000b36804d489a4aeda4","object":"response","created_at":1799211356,"status":"in_progress","model":"accounts/fireworks/models/glm-5p3","output":[],"previous_response_id":null,"usage":null,"error":null,"incomplete_details":null,"instructions":null,"max_output_tokens":null,"max_tool_calls":null,"parallel_tool_calls":true,"reasoning":null,"store":true,"temperature":1.0,"text":{"format":{"type":"text"}},"tool_choice":"auto","tools":[],"top_p":1.0,"top_logprobs":0,"truncation":"disabled","user":null,"background":true,"metadata":{},"completed_at":null,"presence_penalty":0.0,"frequency_penalty":0.0,"service_tier":"default","safety_identifier":null,"prompt_cache_key":null,"conversation":null}}

event: response.in_progress
data: {"type":"response.in_progress","sequence_number":1,"response":{"id":"resp_1a2e95a90b00000b36804d489a4aeda4","object":"response","created_at":1799211356,"status":"in_progress","model":"accounts/fireworks/models/glm-5p3","output":[],"previous_response_id":null,"usage":null,"error":null,"incomplete_details":null,"instructions":null,"max_output_tokens":null,"max_tool_calls":null,"parallel_tool_calls":true,"reasoning":null,"store":true,"temperature":1.0,"text":{"format":{"type":"text"}},"tool_choice":"auto","tools":[],"top_p":1.0,"top_logprobs":0,"truncation":"disabled","user":null,"background":true,"metadata":{},"completed_at":null,"presence_penalty":0.0,"frequency_penalty":0.0,"service_tier":"default","safety_identifier":null,"prompt_cache_key":null,"conversation":null}}

' AS BLOB));
INSERT INTO events VALUES (2, 'resp_1a2e95a90b00000b36804d489a4aeda4', 9, CAST('event: response.output_item.added
data: {"type":"response.output_item.added","sequence_number":2,"output_index":0,"item":{"id":"msg_1a2e95a90b00002b36804d489a4aeda4","type":"message","status":"in_progress","role":"assistant","content":[]}}

event: response.content_part.added
data: {"type":"response.content_part.added","sequence_number":3,"item_id":"msg_1a2e95a90b00002b36804d489a4aeda4","output_index":0,"content_index":0,"part":{"type":"output_text","text":"","annotations":[],"logprobs":[]}}

event: response.output_text.delta
data: {"type":"response.output_text.delta","sequence_number":4,"item_id":"msg_1a2e95a90b00002b36804d489a4aeda4","output_index":0,"delta":"Done","content_index":0,"logprobs":[]}

event: response.output_text.delta
data: {"type":"response.output_text.delta","sequence_number":5,"item_id":"msg_1a2e95a90b00002b36804d489a4aeda4","output_index":0,"delta":" now.","content_index":0,"logprobs":[]}

event: response.output_text.done
data: {"type":"response.output_text.done","sequence_number":6,"item_id":"msg_1a2e95a90b00002b36804d489a4aeda4","output_index":0,"content_index":0,"text":"Done now.","logprobs":[]}

event: response.content_part.done
data: {"type":"response.content_part.done","sequence_number":7,"item_id":"msg_1a2e95a90b00002b36804d489a4aeda4","output_index":0,"content_index":0,"part":{"type":"output_text","text":"Done now.","annotations":[],"logprobs":[]}}

event: response.output_item.done
data: {"type":"response.output_item.done","sequence_number":8,"output_index":0,"item":{"id":"msg_1a2e95a90b00002b36804d489a4aeda4","type":"message","status":"completed","role":"assistant","content":[{"type":"output_text","text":"Done now.","annotations":[],"logprobs":[]}]}}

' AS BLOB));
CREATE INDEX events_by_turn ON events (turn_id, next_number);
CREATE TABLE approvals (
	project TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	PRIMARY KEY (project, request_id)
)
 WITHOUT ROWID

;
CREATE TABLE daily_usage (
	day BIGINT NOT NULL, 
	project TEXT NOT NULL, 
	model TEXT NOT NULL, 
	calls BIGINT NOT NULL, 
	input_tokens BIGINT NOT NULL, 
	cached_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	reasoning_tokens BIGINT NOT NULL, 
	cost_inr DOUBLE NOT NULL, 
	unpriced_calls BIGINT NOT NULL, 
	PRIMARY KEY (day, project, model)
)
 WITHOUT ROWID

;
INSERT INTO daily_usage VALUES (1799193600, 'clinic', 'glm5.3', 2, 5, 0, 2, 0, 0.00141, 0);
INSERT INTO daily_usage VALUES (1799193600, 'clinic', 'glm5.3-flash', 1, 64, 0, 2, 0, 0.000954, 0);
INSERT INTO daily_usage VALUES (1799193600, 'shop', 'glm5.3', 16, 974, 0, 30, 6, 0.134424, 0);
CREATE TABLE purges (
	sequence INTEGER NOT NULL, 
	started BOOLEAN NOT NULL, 
	PRIMARY KEY (sequence)
);
CREATE TABLE access_log (
	sequence INTEGER NOT NULL, 
	at BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	action TEXT NOT NULL, 
	project TEXT, 
	target TEXT NOT NULL, 
	count BIGINT, 
	PRIMARY KEY (sequence)
);
INSERT INTO access_log VALUES (1, 1799211353, 'cli:operator', 'add_key', 'shop', 'key_98c69f592fc7 (api)', NULL);
INSERT INTO access_log VALUES (2, 1799211354, 'cli:operator', 'add_key', 'clinic', 'key_7567cdfe35cc (api)', NULL);
INSERT INTO access_log VALUES (3, 1799211354, 'cli:operator', 'add_key', 'admin', 'key_b70450d8f2ba (admin)', NULL);
INSERT INTO access_log VALUES (4, 1799211355, 'cli:operator', 'add_key', 'shop', 'key_13157c704e05 (api)', NULL);
INSERT INTO access_log VALUES (5, 1799211356, 'cli:operator', 'revoke_key', 'shop', 'key_13157c704e05', NULL);
INSERT INTO access_log VALUES (6, 1799211356, 'key_98c69f592fc7', 'erase', 'shop', 'resp_1a2e95a91840000707a89696e2291d15', 1);
INSERT INTO access_log VALUES (7, 1799211357, 'cli:operator', 'export', NULL, 'jsonl: all', NULL);
CREATE VIRTUAL TABLE search USING fts5(terms, content='', detail=none, columnsize=0, tokenize=ascii);
DELETE FROM search_data;
INSERT INTO search_data VALUES (1, X'118141');
INSERT INTO search_data VALUES (10, X'000000010101010001010101');
INSERT INTO search_data VALUES (137438953473, X'00000453033034328d8bd2dac89e360101368d8bd2dac89e360101378d8bd2dac89e360101618d8bd2dac8982b82308c0ec50902016e8d8bd2dac8eb130301648d8bd2dac8982b01066272616e63688d8bd2dac89a5b070265648d8bd2dac89a5b0303696e678d8bd2dac8eb130104636861748d8bd2dac8eb7202036974798d8bd2dac89b4a811802036f64658d8bd2dac89e3603056d707574658d8bd2dac89e360104646f6e658d8bd2dac8ac040301748d8bd2dac8a66901076578706c61696e8d8bd2dac8a960080265648d8bd2dac8a9600103676f618d8bd2dac89c620104686572658d8bd2dac8e21e01046b6570748d8bd2dac8e21e010a6c69676874686f7573658d8bd2dac8960f02046f6e67308d8bd2dac8e4600501318d8bd2dac8e60e0501328d8bd2dac8e71d01036e6f778d8bd2dac8ac0401026f6b8d8bd2dac8e460812e810f020670656e696e678d8bd2dac8e83701057072696e748d8bd2dac89e360203756e658d8bd2dac89b4a010571756f74658d8bd2dac8982b01047261696e8d8bd2dac8e94c020765636f726465648d8bd2dac8eb7201057374696c6c8d8bd2dac8e21e03067265616d65648d8bd2dac8982b0204756e6e798d8bd2dac89c620108756d6272656c6c618d8bd2dac8eb130107776561746865728d8bd2dac89b4a02036f726b8d8bd2dac8ac0401037965738d8bd2dac8e94c0102c2a78d8bd2dac8960f821c82306f81188154883382778224b61a8242812e810f811a811581475f031430626637386631656631376139363933303331378d8bd2dac8960f821c8230031432303063336663633839343932393061386362358d8bd2dac8960f821c82306f81188154883382778224b61a8242812e810f822f82260413316437303730326166613066363238356263628d8bd2dac8a669c14e811581475f031433616565656664316132333564303238333263308d8bd2dac8960f821c82306f811881548b2a8224b61a8242812e810f822f8226031434336536613433653861343638303561353866308d8bd2dac8960f821c82306f811881548b2a8224b61a8242812e810f0413393934663531313536373262613462663533318d8bd2dac8e837825c031435343964323866306262393462653766663939658d8bd2dac8a669031461613033376331393833646265343837616637358d8bd2dac8960f821c82306f811881548b2a8224b61a8242812e810f822f8226031462366439313365383039336462376265663835358d8bd2dac8960f821c8230031465306232616264363239626132633162373437638d8bd2dac8a6690413343761356231303236633630323233366161618d8bd2dac8eb72010ce0a495e0a4b9e0a4bee0a4818d8bd2dac8960f060abfe0a4a4e0a4bee0a4ac8d8bd2dac8960f0310a8e0a4aee0a4b8e0a58de0a4a4e0a5878d8bd2dac8eb720304aae0a4b08d8bd2dac8960f030aaee0a587e0a49ce0a4bc8d8bd2dac8960f0904b0e0a5808d8bd2dac8960f0304b9e0a5888d8bd2dac8960f040b0a0a100a0a0f0b0c0d0e0c0e0d0a100b0c0d0d130d0a0a0c0f0f0e0c0e0d100e0f0d11100c0c2921382336321e1d36211d1c1513190d130d');
DELETE FROM search_idx;
INSERT INTO search_idx VALUES (1, X'', 2);
DELETE FROM search_config;
INSERT INTO search_config VALUES ('usermerge', 2);
INSERT INTO search_config VALUES ('version', 4);
CREATE TRIGGER access_log_refuses_update BEFORE update ON access_log BEGIN SELECT RAISE(ABORT, 'the access log is append-only'); END;
CREATE TRIGGER access_log_refuses_delete BEFORE delete ON access_log BEGIN SELECT RAISE(ABORT, 'the access log is append-only'); END;
COMMIT;
