// kafka-go: its Writer, its Reader, and its Client for the admin calls.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	. "driver/serving"
)

func main() { Serve(openProducer, openConsumer, openAdmin) }

var logger = log.New(os.Stderr, "", log.Ltime)

func login(a Arguments) sasl.Mechanism {
	switch a.Mechanism {
	case "PLAIN":
		return plain.Mechanism{Username: a.User, Password: a.Password}
	case "SCRAM-SHA-256":
		return Must(scram.Mechanism(scram.SHA256, a.User, a.Password))
	case "SCRAM-SHA-512":
		return Must(scram.Mechanism(scram.SHA512, a.User, a.Password))
	}
	return nil
}

func transport(a Arguments) *kafka.Transport {
	return &kafka.Transport{TLS: a.TLSConfig(), SASL: login(a), MetadataTTL: time.Second}
}

type producer struct{ writer *kafka.Writer }

// report travels with a message: out with its partition, and back with its offset.
type report struct {
	partition int
	offset    int64
}

func openProducer(a Arguments) any {
	writer := &kafka.Writer{
		Addr: kafka.TCP(a.Brokers()...), Transport: transport(a), Topic: a.Topic, ErrorLogger: logger,
		RequiredAcks: kafka.RequiredAcks(a.Acks), BatchTimeout: 10 * time.Millisecond,
		Balancer: kafka.BalancerFunc(func(m kafka.Message, _ ...int) int {
			return m.WriterData.(*report).partition
		}),
		Completion: func(messages []kafka.Message, _ error) {
			for _, m := range messages {
				m.WriterData.(*report).offset = m.Offset
			}
		},
	}
	Check(writer.Compression.UnmarshalText([]byte(a.Codec)))
	return producer{writer}
}

func (p producer) Send(a Arguments) (offsets []int64) {
	var messages []kafka.Message
	for _, r := range a.Records {
		message := kafka.Message{
			Key: Bytes(r.Key), Value: Bytes(r.Value), Time: time.UnixMilli(r.Timestamp),
			WriterData: &report{partition: int(a.Partition)},
		}
		for _, h := range r.Headers {
			message.Headers = append(message.Headers, kafka.Header{Key: h[0], Value: []byte(h[1])})
		}
		messages = append(messages, message)
	}
	Check(p.writer.WriteMessages(a, messages...))
	for _, message := range messages {
		offsets = append(offsets, message.WriterData.(*report).offset)
	}
	return
}

func (p producer) Close(Arguments) {
	Check(p.writer.Close())
	p.writer.Transport.(*kafka.Transport).CloseIdleConnections()
}

type consumer struct {
	Inbox
	reader *kafka.Reader
	stop   func()
}

func openConsumer(a Arguments) any {
	config := kafka.ReaderConfig{
		Brokers: a.Brokers(), Topic: a.Topic, ErrorLogger: logger,
		Dialer:   &kafka.Dialer{TLS: a.TLSConfig(), SASLMechanism: login(a), Timeout: 10 * time.Second},
		MaxBytes: int(a.FetchBytes), MaxWait: time.Second,
		HeartbeatInterval: a.Heartbeat(), JoinGroupBackoff: 500 * time.Millisecond,
	}
	if a.Offset == nil {
		config.GroupID = a.Group
	}
	running, stop := context.WithCancel(context.Background())
	c := consumer{make(Inbox, 10_000), kafka.NewReader(config), stop}
	if a.Offset != nil {
		Check(c.reader.SetOffset(*a.Offset))
	}
	go func() {
		for running.Err() == nil {
			m, err := c.reader.FetchMessage(running)
			if err != nil {
				c.Inbox <- err
				continue
			}
			record := Incoming(int32(m.Partition), m.Offset, m.Time, m.Key, m.Value)
			for _, h := range m.Headers {
				record.Headers = append(record.Headers, [2]string{h.Key, string(h.Value)})
			}
			c.Inbox <- record
		}
	}()
	return c
}

func (c consumer) Commit(a Arguments) {
	var last []kafka.Message
	for _, each := range a.Offsets {
		last = append(last, kafka.Message{Topic: c.reader.Config().Topic, Partition: int(each[0]), Offset: each[1] - 1})
	}
	Check(c.reader.CommitMessages(a, last...))
}

func (c consumer) Close(Arguments) {
	c.stop()
	Check(c.reader.Close())
}

type admin struct{ client *kafka.Client }

func openAdmin(a Arguments) any {
	return admin{&kafka.Client{Addr: kafka.TCP(a.Brokers()...), Transport: transport(a)}}
}

func (c admin) CreateTopic(a Arguments) {
	topic := kafka.TopicConfig{Topic: a.Topic, NumPartitions: int(a.Partitions), ReplicationFactor: int(a.Replicas)}
	for name, value := range a.Configs {
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: *value})
	}
	request := &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}}
	Check(Must(c.client.CreateTopics(a, request)).Errors[a.Topic])
}

func (c admin) DeleteTopic(a Arguments) {
	Check(Must(c.client.DeleteTopics(a, &kafka.DeleteTopicsRequest{Topics: []string{a.Topic}})).Errors[a.Topic])
}

func (c admin) Topics(a Arguments) (names []string) {
	for _, topic := range Must(c.client.Metadata(a, &kafka.MetadataRequest{})).Topics {
		names = append(names, topic.Name)
	}
	return
}

func (c admin) Leaders(a Arguments) []int {
	found := Must(c.client.Metadata(a, &kafka.MetadataRequest{Topics: []string{a.Topic}})).Topics[0]
	leaders := make([]int, len(found.Partitions))
	for _, each := range found.Partitions {
		leaders[each.ID] = each.Leader.ID
	}
	return leaders
}

func (c admin) AddPartitions(a Arguments) {
	request := &kafka.CreatePartitionsRequest{Topics: []kafka.TopicPartitionsConfig{{Name: a.Topic, Count: a.Total}}}
	Check(Must(c.client.CreatePartitions(a, request)).Errors[a.Topic])
}

func (c admin) SetConfig(a Arguments) {
	request := &kafka.AlterConfigsRequest{Resources: []kafka.AlterConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: a.Topic,
		Configs: []kafka.AlterConfigRequestConfig{{Name: a.Name, Value: a.Setting}},
	}}}
	for _, err := range Must(c.client.AlterConfigs(a, request)).Errors {
		Check(err)
	}
}

func (c admin) Config(a Arguments) string {
	request := &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: a.Topic, ConfigNames: []string{a.Name},
	}}}
	return Must(c.client.DescribeConfigs(a, request)).Resources[0].ConfigEntries[0].ConfigValue
}

func (c admin) OffsetAt(a Arguments) int64 {
	request := &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{a.Topic: {{Timestamp: a.Timestamp}}}}
	found := Must(c.client.ListOffsets(a, request)).Topics[a.Topic][0]
	Check(found.Error)
	for offset := range found.Offsets {
		return offset
	}
	if a.Timestamp == kafka.FirstOffset {
		return found.FirstOffset
	}
	return found.LastOffset
}

func (c admin) Groups(a Arguments) (names []string) {
	for _, group := range Must(c.client.ListGroups(a, &kafka.ListGroupsRequest{})).Groups {
		names = append(names, group.GroupID)
	}
	return
}

func (c admin) GroupState(a Arguments) []any {
	found := Must(c.client.DescribeGroups(a, &kafka.DescribeGroupsRequest{GroupIDs: []string{a.Group}})).Groups[0]
	return []any{found.GroupState, len(found.Members)}
}

func (c admin) GroupOffset(a Arguments) int64 {
	request := &kafka.OffsetFetchRequest{GroupID: a.Group, Topics: map[string][]int{a.Topic: {0}}}
	return Must(c.client.OffsetFetch(a, request)).Topics[a.Topic][0].CommittedOffset
}

func (c admin) DeleteGroup(a Arguments) {
	Check(Must(c.client.DeleteGroups(a, &kafka.DeleteGroupsRequest{GroupIDs: []string{a.Group}})).Errors[a.Group])
}

func (c admin) Close(Arguments) { c.client.Transport.(*kafka.Transport).CloseIdleConnections() }
