package oncetest_test

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/oncetest"
)

func ExampleStartRabbit() {
	broker, err := oncetest.StartRabbit(context.Background())
	if err != nil {
		panic(err)
	}
	defer broker.Stop()

	connection, err := amqp.Dial(broker.URL)
	if err != nil {
		panic(err)
	}
	defer func() { _ = connection.Close() }()
	fmt.Println(connection.Properties["product"])
	// Output: RabbitMQ
}
