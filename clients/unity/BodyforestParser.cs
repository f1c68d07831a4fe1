// Reads the OSC that `bodyforest serve --osc HOST:PORT` sends. Plain C#, with no need of Unity.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;

namespace Bodyforest
{
    /// <summary>
    /// In Unity's axes, with the camera at the origin: x right, y up, z forward, in metres.
    /// The rotation is from a T-pose that faces the camera.
    /// </summary>
    public struct JointPose
    {
        public float X, Y, Z, Qx, Qy, Qz, Qw, Confidence;
        public float Vx, Vy, Vz; // metres a second; 0 for a hand's joints
        public bool Tracked; // false where the joint is hidden, and its place inferred
    }

    public sealed class Person
    {
        public int Id;
        public float Confidence;
        public string Posture = "unknown"; // with --gestures, also "standing", "sitting", "crouching" or "lying"
        public readonly Dictionary<string, JointPose> Joints = new Dictionary<string, JointPose>();
    }

    /// <summary>Something that a person has just done. Sent by a server that was started with --gestures.</summary>
    public struct GestureEvent
    {
        public int Number; // counts from 1 in a stream, so a gap means that UDP lost one
        public int PersonId;
        public string Name; // such as "swipe_left", or a name that you taught
        public float Confidence;
    }

    /// <summary>Sent by a server that was started with --hands.</summary>
    public sealed class Hand
    {
        public int? PersonId; // null for a hand with no body in view
        public string Side; // "left" or "right"
        public string State; // "open", "closed", "pointing" or "unknown"
        public float Confidence;
        public bool HasFingers; // if not, the fingers' positions are guesses, and their rotations show the state
        public readonly Dictionary<string, JointPose> Joints = new Dictionary<string, JointPose>();
    }

    /// <summary>The floor's upward normal, and the camera's height above it.</summary>
    public struct FloorPlane
    {
        public float X, Y, Z, Height;
    }

    public sealed class BodyforestParser
    {
        const string JointPrefix = "/bodyforest/joint/", HandJointPrefix = "/bodyforest/hand_joint/";
        const string JointTypes = "iffffffffi";
        const int BodyJointCount = 20, HandJointCount = 21;

        public readonly Dictionary<int, Person> People = new Dictionary<int, Person>();

        /// <summary>Those of the last frame whose hands all came whole.</summary>
        public readonly List<Hand> Hands = new List<Hand>();

        /// <summary>As last seen.</summary>
        public FloorPlane? Floor { get; private set; }

        /// <summary>Raised once all the person's joints have come.</summary>
        public event Action<Person> Entered;
        public event Action<Person> Left;
        public event Action<GestureEvent> Gestured;

        // A person takes two datagrams, and joins People only when whole.
        readonly Dictionary<int, Person> arriving = new Dictionary<int, Person>();
        readonly SortedDictionary<int, Hand> arrivingHands = new SortedDictionary<int, Hand>();
        readonly List<string> jointsRead = new List<string>(); // since the last person's message, in their order
        int handsDue = -1; // how many this frame has, until they have all come
        int jointCount = BodyJointCount;
        string streamId;

        /// <summary>Apply one datagram. A damaged one changes nothing and gives false.</summary>
        public bool Read(byte[] datagram, int length)
        {
            var messages = new List<Message>();
            try
            {
                ReadBundle(new Cursor(datagram, 0, length), messages);
            }
            catch (FormatException)
            {
                return false;
            }
            foreach (var message in messages)
                Apply(message.Address, message.Types, message.Values);
            foreach (var person in arriving.Values.Where(one => one.Joints.Count >= jointCount).ToList())
            {
                arriving.Remove(person.Id);
                People[person.Id] = person;
                Entered?.Invoke(person);
            }
            if (arrivingHands.Values.Count(one => one.Joints.Count >= HandJointCount) == handsDue)
            {
                Hands.Clear();
                Hands.AddRange(arrivingHands.Values.Where(one => one.Joints.Count >= HandJointCount));
                ExpectHands(-1);
            }
            return true;
        }

        /// <summary>A person's "left" or "right" hand, or null while it is not seen.</summary>
        public Hand HandOf(Person person, string side) => Hands.Find(one => one.PersonId == person.Id && one.Side == side);

        /// <summary>Everyone leaves.</summary>
        public void Clear()
        {
            Hands.Clear();
            ExpectHands(-1);
            KeepOnly(new object[0]);
        }

        void ExpectHands(int count)
        {
            arrivingHands.Clear();
            handsDue = count;
        }

        // UDP may lose an enter or leave message, so both are worked out from what every frame repeats.
        void Apply(string address, string types, object[] v)
        {
            Person person;
            Hand hand;
            if (address == "/bodyforest/frame" && types == "siif" && (string)v[0] != streamId)
            {
                streamId = (string)v[0]; // a new stream uses person ids again
                Floor = null;
                jointCount = BodyJointCount;
                Clear();
            }
            else if (address == "/bodyforest/floor" && types == "ffff")
                Floor = new FloorPlane { X = (float)v[0], Y = -(float)v[1], Z = (float)v[2], Height = (float)v[3] };
            else if (address == "/bodyforest/joint_count" && types == "i")
                jointCount = (int)v[0];
            else if (address == "/bodyforest/people")
                KeepOnly(v);
            else if (address == "/bodyforest/person" && types == "if")
            {
                if (!Find((int)v[0], out person))
                    arriving[(int)v[0]] = person = new Person { Id = (int)v[0] };
                person.Confidence = (float)v[1];
                jointsRead.Clear();
            }
            else if (address == "/bodyforest/posture" && types == "is" && Find((int)v[0], out person))
                person.Posture = (string)v[1];
            else if (address.StartsWith(JointPrefix, StringComparison.Ordinal) && types == JointTypes
                && Find((int)v[0], out person))
            {
                jointsRead.Add(Uri.UnescapeDataString(address.Substring(JointPrefix.Length)));
                person.Joints[jointsRead.Last()] = Pose(v);
            }
            else if (address == "/bodyforest/velocities" && types == "i" + new string('f', 3 * jointsRead.Count)
                && Find((int)v[0], out person))
                SetVelocities(person, v);
            else if (address == "/bodyforest/event" && types == "iisf")
            {
                Gestured?.Invoke(new GestureEvent
                {
                    Number = (int)v[0], PersonId = (int)v[1], Name = (string)v[2], Confidence = (float)v[3],
                });
            }
            else if (address == "/bodyforest/hands" && types == "i")
                ExpectHands((int)v[0]);
            else if (address == "/bodyforest/hand" && types == "iissfi" && (int)v[0] >= 0 && (int)v[0] < handsDue)
            {
                arrivingHands[(int)v[0]] = new Hand
                {
                    PersonId = (int)v[1] == 0 ? null : (int?)v[1], Side = (string)v[2], State = (string)v[3],
                    Confidence = (float)v[4], HasFingers = (int)v[5] != 0,
                };
            }
            else if (address.StartsWith(HandJointPrefix, StringComparison.Ordinal) && types == JointTypes
                && arrivingHands.TryGetValue((int)v[0], out hand))
                hand.Joints[address.Substring(HandJointPrefix.Length)] = Pose(v);
        }

        // The camera's y points down. Mirroring it negates y in a position, and x and z in a quaternion.
        static JointPose Pose(object[] v) => new JointPose
        {
            X = (float)v[1], Y = -(float)v[2], Z = (float)v[3],
            Qx = -(float)v[4], Qy = (float)v[5], Qz = -(float)v[6], Qw = (float)v[7],
            Confidence = (float)v[8], Tracked = (int)v[9] != 0,
        };

        void SetVelocities(Person person, object[] v)
        {
            JointPose pose;
            for (int n = 0; n < jointsRead.Count && person.Joints.TryGetValue(jointsRead[n], out pose); n++)
            {
                pose.Vx = (float)v[3 * n + 1];
                pose.Vy = -(float)v[3 * n + 2];
                pose.Vz = (float)v[3 * n + 3];
                person.Joints[jointsRead[n]] = pose;
            }
        }

        bool Find(int id, out Person person) => People.TryGetValue(id, out person) || arriving.TryGetValue(id, out person);

        void KeepOnly(object[] ids)
        {
            foreach (int id in arriving.Keys.Where(one => !ids.Contains(one)).ToList())
                arriving.Remove(id);
            foreach (var person in People.Values.Where(one => !ids.Contains(one.Id)).ToList())
            {
                People.Remove(person.Id);
                Left?.Invoke(person);
            }
        }

        struct Message
        {
            public string Address, Types;
            public object[] Values;
        }

        static void ReadBundle(Cursor bundle, List<Message> messages)
        {
            if (bundle.Text() != "#bundle")
                throw new FormatException("not an OSC bundle");
            bundle.Take(8); // the time tag
            while (!bundle.AtEnd)
            {
                var element = bundle.Take(bundle.Int());
                var message = new Message { Address = element.Text(), Types = element.Text().TrimStart(',') };
                message.Values = message.Types.Select(element.Value).ToArray();
                messages.Add(message);
            }
        }

        // OSC is big-endian, and pads everything to four bytes.
        sealed class Cursor
        {
            readonly byte[] bytes;
            readonly int end;
            int at;

            public Cursor(byte[] bytes, int start, int end)
            {
                this.bytes = bytes;
                this.end = end;
                at = start;
            }

            public bool AtEnd => at == end;

            public Cursor Take(int count) => new Cursor(bytes, Advance(count), at);

            public int Int()
            {
                int start = Advance(4);
                return bytes[start] << 24 | bytes[start + 1] << 16 | bytes[start + 2] << 8 | bytes[start + 3];
            }

            public string Text()
            {
                int length = Array.IndexOf(bytes, (byte)0, at, end - at) - at;
                if (length < 0)
                    throw new FormatException("a string has no end");
                return Encoding.UTF8.GetString(bytes, Advance(length / 4 * 4 + 4), length);
            }

            public object Value(char type)
            {
                switch (type)
                {
                    case 'i': return Int();
                    case 'f': return BitConverter.ToSingle(BitConverter.GetBytes(Int()), 0);
                    case 's': return Text();
                    default: throw new FormatException("a type that bodyforest does not send");
                }
            }

            int Advance(int count)
            {
                if (count < 0 || count > end - at)
                    throw new FormatException("the datagram is cut short");
                at += count;
                return at - count;
            }
        }
    }
}
