// Put this on an empty GameObject, where the depth camera stands in your scene. See docs/games.md.
using System.Net;
using System.Net.Sockets;
using UnityEngine;

namespace Bodyforest
{
    public sealed class BodyforestReceiver : MonoBehaviour
    {
        [Tooltip("The address to listen on. 0.0.0.0 takes joints from any machine on the network.")]
        public string address = "127.0.0.1";
        public int port = 9000;

        [Tooltip("Level the people, and put the floor under the camera at this object's origin.")]
        public bool standOnFloor = true;

        /// <summary>The people and hands. Its Entered, Left and Gestured events are raised on the main thread.</summary>
        public readonly BodyforestParser Parser = new BodyforestParser();

        const float SilenceSeconds = 1f; // after which the server is taken to have gone
        readonly byte[] datagram = new byte[65536];
        Socket socket;
        float lastHeard;

        /// <summary>In the scene's world space.</summary>
        public Vector3 Position(JointPose joint)
        {
            float height = standOnFloor && Parser.Floor.HasValue ? Parser.Floor.Value.Height : 0f;
            return transform.TransformPoint(Levelling() * new Vector3(joint.X, joint.Y, joint.Z) + Vector3.up * height);
        }

        /// <summary>Of a person's joint, in metres a second along the scene's axes.</summary>
        public Vector3 Velocity(JointPose joint) => transform.rotation * Levelling() * new Vector3(joint.Vx, joint.Vy, joint.Vz);

        /// <summary>The world rotation for a bone that has none in a T-pose facing +z, as a VRM avatar's do.</summary>
        public Quaternion Rotation(JointPose joint)
        {
            var towardCamera = new Quaternion(0f, 1f, 0f, 0f);
            return transform.rotation * Levelling() * new Quaternion(joint.Qx, joint.Qy, joint.Qz, joint.Qw) * towardCamera;
        }

        Quaternion Levelling()
        {
            if (!standOnFloor || !Parser.Floor.HasValue)
                return Quaternion.identity;
            var floor = Parser.Floor.Value;
            return Quaternion.FromToRotation(new Vector3(floor.X, floor.Y, floor.Z), Vector3.up);
        }

        void OnEnable()
        {
            var local = new IPEndPoint(IPAddress.Parse(address), port);
            socket = new Socket(local.AddressFamily, SocketType.Dgram, ProtocolType.Udp) { ReceiveBufferSize = 1 << 20 };
            socket.Bind(local);
        }

        void OnDisable()
        {
            socket?.Close();
            Parser.Clear();
        }

        void Update()
        {
            while (socket.Poll(0, SelectMode.SelectRead))
                if (Parser.Read(datagram, socket.Receive(datagram)))
                    lastHeard = Time.unscaledTime;
            if (Time.unscaledTime - lastHeard > SilenceSeconds)
                Parser.Clear();
        }

        void OnDrawGizmos()
        {
            foreach (var person in Parser.People.Values)
                foreach (var joint in person.Joints.Values)
                    Gizmos.DrawSphere(Position(joint), joint.Tracked ? 0.04f : 0.015f);
            foreach (var hand in Parser.Hands)
                foreach (var joint in hand.Joints.Values)
                    if (joint.Confidence > 0f)
                        Gizmos.DrawSphere(Position(joint), joint.Tracked ? 0.008f : 0.004f);
        }
    }
}
