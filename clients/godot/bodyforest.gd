# A node that follows `bodyforest serve` and reconnects by itself. docs/web.md is the manual.
# It keeps to the GDScript that Godot 3 and 4 share; the functions at the end hold what differs.
extends Node

signal result_received(result)
signal event_received(event)
signal problem_changed(problem)

const SILENCE_S = 3.0
const RETRY_S = 1.0
const BUFFER_KB = 8192  # for the maps of one result
const NO_ANSWER = "the server does not answer"

var url = "ws://127.0.0.1:8051/results"
var request = {}  # such as {"token": "...", "maps": ["silhouettes"]}

var info = {}  # the model's labels and joints, once connected
var result = {}  # the newest; empty while there is a problem
var problem = ""  # why no results are coming

var _is_godot_3 = Engine.get_version_info()["major"] == 3
var _json = Engine.get_singleton("JSON") if _is_godot_3 else ClassDB.call("instantiate", "JSON")
var _socket = null
var _has_asked = false
var _messages = 0  # on this socket
var _quiet_s = RETRY_S
var _next_maps = null
var _maps = null


# A joint's position in Godot's axes, with the depth camera at the origin and looking along -z.
func joint_position(person, joint_name):
	var p = person["joints"][joint_name]["position"]
	return Vector3(p[0], -p[1], -p[2])


# A joint's rotation from a T-pose that faces the camera.
func joint_basis(person, joint_name):
	var q = person["joints"][joint_name]["orientation"]
	var axis = Vector3(q[0], -q[1], -q[2])
	return Basis(axis.normalized(), 2 * atan2(axis.length(), q[3])) if axis.length() > 0 else Basis()


# A person's pixels in white, as an Image of the whole frame. Null if none are seen, or were asked for.
func silhouette(person_id):
	var maps = result.get("maps", {})
	var box = maps.get("silhouettes", {}).get(str(int(person_id)))
	if box == null:
		return null
	var part = _grey_image(int(box["width"]), int(box["height"]), int(box["offset"]))
	var whole = part.duplicate()
	whole.crop(int(maps["camera"]["width"]), int(maps["camera"]["height"]))
	whole.fill(Color(0, 0, 0))
	whole.blit_rect(part, Rect2(0, 0, box["width"], box["height"]), Vector2(box["left"], box["top"]))
	return whole


func _process(delta):
	_quiet_s += min(delta, RETRY_S)
	if _socket == null:
		if _quiet_s >= RETRY_S:
			_open()
		return
	_socket.poll()
	var peer = _open_peer()
	if peer != null and not _has_asked:
		var paced = request.duplicate()
		paced["paced"] = true
		_send(peer, _json.call("print" if _is_godot_3 else "stringify", paced))
		_has_asked = true
	while peer != null and peer.get_available_packet_count() > 0:
		_quiet_s = 0.0
		_messages += 1
		var packet = peer.get_packet()
		if peer.was_string_packet():
			_take(_parsed(packet.get_string_from_utf8()), peer)
		else:
			_next_maps = packet
	if _quiet_s > SILENCE_S:
		_socket = null
		if _messages != 1 or problem == "":  # a lone message is a refusal, whose reason stands
			_report(NO_ANSWER)


func _take(message, peer):
	if message["type"] == "info":
		info = message
	elif message["type"] == "status" and message["problem"] != null:
		_report(message["problem"])
	elif message["type"] == "result":
		_send(peer, "next")
		_report("")
		result = message
		_maps = _next_maps
		for event in message.get("events", []):
			emit_signal("event_received", event)
		emit_signal("result_received", message)


func _report(text):
	result = {}
	if text != problem:
		problem = text
		emit_signal("problem_changed", text)


func _open():
	if _is_godot_3:
		_socket = ClassDB.call("instance", "WebSocketClient")
		_socket.set_buffers(BUFFER_KB, 1024, 64, 1024)
	else:
		_socket = ClassDB.call("instantiate", "WebSocketPeer")
		_socket.inbound_buffer_size = BUFFER_KB * 1024
	_socket.connect_to_url(url)
	_has_asked = false
	_messages = 0
	_quiet_s = 0.0


# What packets go through; null until the socket is open.
func _open_peer():
	if _is_godot_3:
		return _socket.get_peer(1) if _socket.get_connection_status() == 2 else null
	return _socket if _socket.get_ready_state() == 1 else null


func _send(peer, text):
	peer.put_packet(text.to_utf8() if _is_godot_3 else text.to_utf8_buffer())


func _parsed(text):
	return _json.call("parse", text).result if _is_godot_3 else _json.call("parse_string", text)


func _grey_image(width, height, offset):
	var end = offset + width * height
	var bytes = _maps.subarray(offset, end - 1) if _is_godot_3 else _maps.slice(offset, end)
	var image = Image.new()
	image.call("create_from_data" if _is_godot_3 else "set_data", width, height, false, Image.FORMAT_L8, bytes)
	return image
