package servers_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

func TestRabbitComesBackOnTheSamePortWithItsMessages(t *testing.T) {
	t.Parallel()
	rabbit, err := servers.StartRabbit(t.Context())
	require.NoError(t, err)
	t.Cleanup(rabbit.Stop)
	open := func() *amqp.Channel {
		connection, err := amqp.Dial(rabbit.URL)
		require.NoError(t, err)
		t.Cleanup(func() { _ = connection.Close() })
		channel, err := connection.Channel()
		require.NoError(t, err)
		return channel
	}

	channel := open()
	_, err = channel.QueueDeclare("orders", true, false, false, false, nil)
	require.NoError(t, err)
	require.NoError(t, channel.Confirm(false))
	confirmation, err := channel.PublishWithDeferredConfirm("", "orders", true, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("tea")})
	require.NoError(t, err)
	require.True(t, confirmation.Wait())

	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	rabbit.Kill()
	require.NotNil(t, <-closed)

	require.NoError(t, rabbit.Restart(t.Context()))
	message, _, err := open().Get("orders", true)
	require.NoError(t, err)
	require.Equal(t, "tea", string(message.Body))
}
