// Runs BodyforestReceiver under Mono. The few names it needs from UnityEngine are stood in for by System.Numerics.
// Each line of input is one frame of the game, and is answered by a line of JSON.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Reflection;
using Bodyforest;
using N = System.Numerics;

static class Harness
{
    const BindingFlags Private = BindingFlags.Instance | BindingFlags.NonPublic;

    static string List<T>(IEnumerable<T> items) => "[" + string.Join(",", items) + "]";

    static void Main()
    {
        var receiver = new BodyforestReceiver { port = 0 };
        var events = new List<string>();
        receiver.Parser.Entered += person => events.Add($"[\"entered\",{person.Id},{person.Joints.Count}]");
        receiver.Parser.Left += person => events.Add($"[\"left\",{person.Id}]");
        receiver.Parser.Gestured += one =>
        {
            var person = receiver.Parser.People[one.PersonId];
            var v = receiver.Velocity(person.Joints["right_hand"]).V;
            var name = List(one.Name.Select(letter => (int)letter));
            events.Add($"[{one.Number},{name},{one.Confidence},\"{person.Posture}\",{List(new[] { v.X, v.Y, v.Z })}]");
        };
        receiver.GetType().GetMethod("OnEnable", Private).Invoke(receiver, null);
        var socket = (Socket)receiver.GetType().GetField("socket", Private).GetValue(receiver);
        Console.WriteLine(((IPEndPoint)socket.LocalEndPoint).Port);
        for (string line; (line = Console.ReadLine()) != null; events.Clear())
        {
            UnityEngine.Time.unscaledTime = float.Parse(line);
            receiver.GetType().GetMethod("Update", Private).Invoke(receiver, null);
            var people = receiver.Parser.People.Values.Select(one => new { Name = $"{one.Id}", one.Joints });
            var hands = receiver.Parser.Hands.Select(
                one => new { Name = $"{one.PersonId} {one.Side} {one.State} {one.HasFingers}", one.Joints });
            var joints =
                from owner in people.Concat(hands)
                from joint in owner.Joints
                let p = receiver.Position(joint.Value).V
                let q = receiver.Rotation(joint.Value).Q
                let row = new[] { p.X, p.Y, p.Z, q.X, q.Y, q.Z, q.W, joint.Value.Confidence, joint.Value.Tracked ? 1 : 0 }
                select $"\"{owner.Name} {joint.Key}\":{List(row)}";
            Console.WriteLine("[" + List(events) + ",{" + string.Join(",", joints) + "}]");
        }
    }
}

namespace UnityEngine
{
    public class MonoBehaviour { public readonly Transform transform = new Transform(); }
    public class TooltipAttribute : Attribute { public TooltipAttribute(string text) { } }
    public static class Time { public static float unscaledTime; }
    public static class Gizmos { public static void DrawSphere(Vector3 center, float radius) { } }

    public class Transform
    {
        public Quaternion rotation = Quaternion.identity;
        public Vector3 TransformPoint(Vector3 point) => point;
    }

    public struct Vector3
    {
        public N.Vector3 V;
        public Vector3(float x, float y, float z) { V = new N.Vector3(x, y, z); }
        public static Vector3 up => new Vector3(0, 1, 0);
        public static Vector3 operator +(Vector3 a, Vector3 b) => new Vector3 { V = a.V + b.V };
        public static Vector3 operator *(Vector3 a, float b) => new Vector3 { V = a.V * b };
    }

    public struct Quaternion
    {
        public N.Quaternion Q;
        public Quaternion(float x, float y, float z, float w) { Q = new N.Quaternion(x, y, z, w); }
        public static Quaternion identity => new Quaternion(0, 0, 0, 1);
        public static Quaternion operator *(Quaternion a, Quaternion b) => new Quaternion { Q = a.Q * b.Q };
        public static Vector3 operator *(Quaternion a, Vector3 b) => new Vector3 { V = N.Vector3.Transform(b.V, a.Q) };

        public static Quaternion FromToRotation(Vector3 a, Vector3 b) => new Quaternion
        {
            Q = N.Quaternion.Normalize(new N.Quaternion(N.Vector3.Cross(a.V, b.V), 1 + N.Vector3.Dot(a.V, b.V))),
        };
    }
}
