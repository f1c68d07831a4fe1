# Runs the manual's example as `example.gd`, and prints what its node has once it has been refused for its token,
# and has then lost and regained the server.
extends SceneTree

var node
var problems = []
var numbers = []


func _initialize():
	var example = load("res://example.gd").new()
	root.add_child(example)
	node = example.bodies
	node.url = OS.get_environment("URL")
	node.request = {"token": "wrong", "maps": ["depth", "silhouettes"]}
	node.connect("problem_changed", self, "_on_problem")
	node.connect("event_received", self, "_on_event")
	node.connect("result_received", self, "_on_result")


func _on_problem(problem):
	problems.append(problem)
	node.request["token"] = "sesame"


func _on_event(event):
	numbers.append(event["number"])


func _on_result(result):
	if problems.size() < 3:
		printerr("connected")
		return
	var person = result["people"][0]
	var head = node.joint_position(person, "head")
	var basis = node.joint_basis({"joints": {"one": {"orientation": [0.1, 0.5, -0.7, 0.5]}}}, "one")
	node.silhouette(person["id"]).save_png("res://silhouette.png")
	var file = File.new()
	file.open("res://report.json", File.WRITE)
	file.store_string(JSON.print({
		"head": [head.x, head.y, head.z],
		"columns": [[basis.x.x, basis.x.y, basis.x.z], [basis.y.x, basis.y.y, basis.y.z]],
		"nobody": node.silhouette(99),
		"model": node.info["model"]["name"],
		"problems": problems,
		"numbers": numbers,
	}))
	file.close()
	quit()
